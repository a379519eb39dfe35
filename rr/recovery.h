/* Completes the trace of an rr that was killed, from DURABLE_FILE. */
#pragma once

#include "common/durable_format.h"
#include "recording/recording.h"

#define NOT_STARTED_MESSAGE "it was killed before its program started"

/* A mapping of DURABLE_FILE. `state` is NULL if there is no valid one. */
struct durable_file {
    struct durable_state *state;
    size_t size;
};

#define AUTO_DURABLE_FILE __attribute__((cleanup(durable_file_close))) struct durable_file

struct durable_file durable_file_open(const char *trace, bool is_writable);
void durable_file_close(struct durable_file *file);
/* To be called once the finalized rank's metadata is saved. */
void durable_file_remove(const char *trace);

/* Does nothing if the trace has a header or no DURABLE_FILE. Idempotent, even if interrupted. */
bool recover_trace(const char *trace, GError **error);

/* Stores in rank->metadata what a killed rr or supervisor could not report. Writes no file. */
void recover_metadata(struct rank *rank);

/* A new sentence on where the rank's replay ends, or NULL unless it was killed together with rr. */
char *describe_replay_end(const struct rank *rank);
