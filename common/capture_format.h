/*
 * The protocol by which a replayed rank copies parts of its memory to the command, with no ptrace
 * stop. The command writes batches of entries to one pipe, and reads their bytes from another.
 */
#pragma once

#include <stdint.h>

/* A function whose first byte is `ret`. Replacing that byte with `nop` enables the capture. */
#define CAPTURE_POINT_SYMBOL "rrmpi_capture_point"
/* A struct capture_state. */
#define CAPTURE_STATE_SYMBOL "rrmpi_capture_state"

/* Moments are the call markers of common/journal_format.h, in the order of a single thread. */
#define encode_moment(call, is_return) (2 * (uint64_t)(call) + (is_return))

struct capture_state {
    char plan_path[32], output_path[32]; /* of the two pipes; written by the command */
    uint64_t moment;                     /* the current one */
};

/* At the first moment that is at least `moment`, outputs `count` runs of `size` bytes. */
struct capture_entry {
    uint64_t moment, address;
    int64_t stride;
    uint32_t size;
    uint32_t count; /* 0 ends the batch: the rank flushes its output, and waits for the next */
};

#define CAPTURE_BATCH_SIZE 16384 /* in bytes, including the padding after the last entry */
