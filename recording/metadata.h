/* job.json and rank-R.json as structs, which own their strings. See docs/format.md. */
#pragma once

#include "support/json.h"
#include "support/support.h"

enum { FORMAT_VERSION = 1 };

/* How rr measures a thread's progress. RR_UNKNOWN is for a plain trace, with no metadata. */
enum rr_mode { RR_UNKNOWN, RR_PMU, RR_SOFT, RR_COUNTERLESS, RR_MODE_COUNT };

extern const char *const rr_mode_names[RR_MODE_COUNT];

/* In both structs, a key that is absent reads as 0 or NULL, unless a comment gives -1. */
struct job_metadata {
    int format;
    char *id;
    int size;    /* or -1 */
    char *ranks; /* the list of recorded ranks; NULL for all */
    GStrv command;
    int64_t created;
    int timed_out, hung; /* 0 or 1; -1 if the key is absent */
};

struct rank_metadata {
    int rank; /* or -1 */
    char *host;
    GStrv command;
    int spawned_as;     /* or -1 */
    int64_t chaos_seed; /* or -1 */
    enum rr_mode mode;
    double started, ended, stopped_at;
    GStrv unsafe_reports; /* never NULL */
    GStrv differences;    /* the names in common/differences.h; never NULL */
    int pid;
    char *mpi, *fabric, *failure;
    char *payloads;            /* the value of --payloads */
    int64_t max_resident_size; /* in bytes, of its largest process */
    int exit_code;             /* or -1 */
    int signal, stopped_by;
    int is_durable;      /* the trace survives SIGKILL to rr */
    double replay_end;   /* if rr was killed: the time of the last system call that was saved */
    GHashTable *digests; /* string to string; NULL until the trace is finalized */
};

/* These set every field to its value for an absent key. */
void job_metadata_init(struct job_metadata *job);
void rank_metadata_init(struct rank_metadata *rank);
/* These free the fields. */
void job_metadata_clear(struct job_metadata *job);
void rank_metadata_clear(struct rank_metadata *rank);

/* Loading replaces the contents of `job` or `rank`, which must be initialised. */
bool job_metadata_load(struct job_metadata *job, const char *path, GError **error);
bool rank_metadata_load(struct rank_metadata *rank, const char *path, GError **error);

/* Saving replaces the file at `path` atomically, with mode 0600. */
bool job_metadata_save(const struct job_metadata *job, const char *path, GError **error);
bool rank_metadata_save(const struct rank_metadata *rank, const char *path, GError **error);
/* Removes the checksum from `object`. A file with no checksum was edited by hand, and is valid. */
bool metadata_verify_checksum(json_t *object);
/* Atomically saves any file that is a JSON object, and updates the object's checksum. */
bool metadata_save_json(json_t *object, const char *path, GError **error);

/* The stored keys and values, without the checksum. */
json_t *job_metadata_to_json(const struct job_metadata *job);
json_t *rank_metadata_to_json(const struct rank_metadata *rank);

/* Sets exit_code or signal from a wait status. */
void rank_metadata_set_status(struct rank_metadata *rank, int status);

/* Appends a copy of `report` to rank->unsafe_reports. */
void rank_metadata_add_report(struct rank_metadata *rank, const char *report);

/* Appends a copy of `name` to rank->differences. Returns false if it is there already. */
bool rank_metadata_add_difference(struct rank_metadata *rank, const char *name);
