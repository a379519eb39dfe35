/* The files of a rank that omitted payloads: its read index, restored bytes and send log. */
#pragma once

#include "common/payload_format.h"
#include "recording/recording.h"

/* Iterates over the omitted reads of a trace, in the order in which the rank made them. */
struct read_index {
    GPtrArray *paths;
    guint next_path;
    FILE *file;
    struct stream_cursor *slots;
    struct chunk entry; /* its size is 0 after the last one */
    uint64_t offset;    /* of the entry's bytes among all omitted bytes */
};

/* Positions `index` at the first entry. */
void read_index_open(struct read_index *index, const char *trace);
void read_index_advance(struct read_index *index);
void read_index_close(struct read_index *index);
#define AUTO_READ_INDEX __attribute__((cleanup(read_index_close))) struct read_index

bool chunk_matches_digest(const struct chunk *entry, const void *bytes);

struct stream_range {
    struct stream_id id;
    uint64_t begin, end;
};

struct payloads {
    char *restored_path; /* NULL if the rank neither omitted payloads nor logged sends */
    bool is_cached;      /* that file is in the user's cache, as the recording is read-only */
    uint64_t omitted_size, restored_size;
    GArray *missing; /* of struct stream_range: the omitted bytes that are not restored */
};

bool trace_has_trampolines(const char *trace);
uint64_t trace_count_omitted_bytes(const char *trace);

/* Finds or creates the rank's RESTORED_FILE, and checks its bytes against their digests. */
bool payloads_open(struct payloads *payloads, const struct rank *rank, GError **error);
/* Updates `payloads` after the file has grown. */
void payloads_set_restored_size(struct payloads *payloads, const struct rank *rank, uint64_t size);
void payloads_clear(struct payloads *payloads);

/* The directory in the cache that holds the rank's RESTORED_FILE, as a new string, or NULL. */
char *find_cached_trace(const struct rank *rank);

static inline uint64_t payloads_count_missing_bytes(const struct payloads *payloads)
{
    return payloads->omitted_size - payloads->restored_size;
}

/* What a replay's trampolines do. */
struct trampoline_settings {
    uint64_t restored_size;
    const char *broker;  /* the path of a socket that serves later bytes, or NULL */
    bool sends;          /* the broker receives what the rank sends */
    const char *message; /* why later bytes are unavailable, or NULL if they are not restored */
};

/* Writes the page that the replay of `rank` maps to the start of the file `path`. */
bool write_trampoline_page(const char *path, const struct rank *rank,
                           struct trampoline_settings settings, GError **error);

typedef void record_visitor(const struct chunk *header, const char *bytes, void *context);

/* Visits the complete records at the start of `records`, and returns their total size. */
size_t parse_records(const char *records, size_t size, record_visitor *visit, void *context);

/* Visits what a rank that did not exit normally sent last. */
void read_send_log(const char *trace, record_visitor *visit, void *context);

/* Makes the shim's peers store what it sends from now on. Does nothing if there is no send log. */
void veto_send_log(const char *trace);
