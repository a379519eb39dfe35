/* The command's side of common/capture_format.h: one patched replay, and the pipes to it. */
#pragma once

#include "common/capture_format.h"
#include "replay/process.h"

struct capture_pipe {
    struct replay_process *process; /* NULL if it has ended, or cannot capture */
    uint64_t moment_address;        /* of capture_state.moment */
    uint64_t first_moment;          /* the earliest that the replay has not passed */
    /* Private to capture_pipe.c: */
    int plan_fds[2], output_fds[2];
    GByteArray *plan;         /* the bytes that are not yet written */
    size_t open_batch_size;   /* the last bytes of `plan`, which are not yet a whole batch */
    uint64_t closed_position; /* the size of the output of all whole batches */
    uint64_t planned_position, read_position;
    uint8_t *output;
    size_t output_start, output_end, output_capacity;
};

/* Succeeds, with no `process`, if the recorded shim has no capture point. */
bool capture_pipe_open(struct capture_pipe *pipe, struct replay_engine *engine, int rank,
                       GError **error);
void capture_pipe_close(struct capture_pipe *pipe);

void capture_pipe_add_entry(struct capture_pipe *pipe, const struct capture_entry *entry);

/* The next `size` bytes of output, valid until the next call. NULL if the replay ends first. */
const uint8_t *capture_pipe_read(struct capture_pipe *pipe, size_t size);
