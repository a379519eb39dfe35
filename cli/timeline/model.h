/* The data that all timeline formats share: call times, interned strings and source locations. */
#pragma once

#include "analysis/transfers.h"
#include "analysis/verdict.h"

/* Nanoseconds since the job's first call. */
struct interval {
    int64_t start, end;
};

/* The calls of one rank. */
struct track {
    struct rank *rank; /* NULL if the rank is not in the recording */
    uint32_t call_count;
    int thread_count;       /* at least 1 */
    struct interval *times; /* indexed by call number */
    GArray *site_cache;     /* uint32_t, indexed by site: 1 + index in source_locations, or 0 */
};

/* An MPI function and a source line that calls it. The names are indices of interned strings. */
struct source_location {
    uint32_t function, caller, file;
    int line;
    enum call_kind kind;
};

struct timeline_model {
    struct analysis *analysis;
    struct diagnosis diagnosis;
    const struct recording *recording;
    const char *path;     /* of the recording's directory or archive */
    char *replay_command; /* a shell command, without --rank and --call */
    struct track *tracks; /* indexed by rank */
    int track_count;
    double origin;            /* time 0, in seconds since the Unix epoch */
    int64_t duration;         /* the latest end time */
    GPtrArray *strings;       /* valid UTF-8; element 0 is "" */
    GArray *source_locations; /* struct source_location */
    GHashTable *string_indices, *source_location_indices;
};

/* Analyses `recording`, or exits if it has no MPI calls. */
struct timeline_model model_create(struct recording *recording, const char *path);

/* A table for intern_key, which returns the index of `key` in the order of first insertion. */
#define new_intern_table() g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)
uint32_t intern_key(GHashTable *indices, const char *key);

/* Returns the index of `text` in model->strings. NULL is treated as "". */
uint32_t model_intern_string(struct timeline_model *model, const char *text);

/* Returns the index of the location of `call` in model->source_locations. */
uint32_t model_intern_location(struct timeline_model *model, const struct call *call);

#define model_get_location(model, index)                                                           \
    (&g_array_index((model)->source_locations, struct source_location, index))
#define model_get_interval(model, id) ((model)->tracks[(id).rank].times[(id).number])

void page_write(struct timeline_model *model, FILE *out);
void perfetto_write(struct timeline_model *model, FILE *out);
void otf2_write(struct timeline_model *model, const char *anchor_path);

/* Sets each track's times and thread_count, and the model's origin and duration. */
void clock_set_times(struct timeline_model *model);
