/*
 * All reads of memory that another process writes go through these functions. They copy it to a
 * write-once log without loading it into a register, then load it from a private mapping of the
 * log. Replay maps the finished log, so it loads the same values.
 *
 * Callers hold the transport lock. A returned copy is valid until the next call.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/payload_format.h"

/* A flag that takes one bit of the log for each poll. Its word is either 0 or POLLED_FLAG_SET. */
union polled_flag {
    uint64_t word;
    uint8_t bytes[8];
};

#define POLLED_FLAG_SET UINT64_C(0x8040201008040201)

bool log_polled_flag(const volatile union polled_flag *shared);
bool log_shared_flag(const volatile uint8_t *shared);
uint64_t log_shared_word(const volatile uint64_t *shared);

/* Returns a copy of `size` bytes, at most LOG_RESIDENT / 2. */
const void *log_shared_bytes(const void *shared, size_t size);

/* Receives from `fd` and sets *size, which may grow. If NULL, read *size bytes directly. */
const void *log_socket_bytes(int fd, size_t *size);

/*
 * Makes `bytes`, which are at `position` in `stream`, safe to load without storing them: it only
 * adds them to the read index. Requires trampoline_open.
 */
void log_omit_bytes(struct stream_id stream, uint64_t position, void *bytes, size_t size);

/* Receives all queued bytes from `fd` as omitted ones, and sets *size. NULL if it received none. */
const void *log_omit_socket_bytes(struct stream_id stream, uint64_t position, int fd, size_t *size);

/* Unmaps the parent's logs, so that a forked child creates its own. */
void log_reset_after_fork(void);
