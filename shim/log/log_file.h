/*
 * Files that the shim writes in its rank's trace directory. They are memory-mapped, so writes need
 * no system call and survive SIGKILL. They exist only under `rrmpi record`.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/log_format.h"

/* Whether this process has a trace directory to write in. */
bool log_file_is_available(void);

/*
 * Creates `name` in the trace directory. Returns -1 if an earlier process of this rank created it.
 * `name` must start with "rrmpi-", the prefix that the guard ignores.
 */
int log_file_create(const char *name);

/* Opens the existing file `name` in the trace directory. */
int log_file_open(const char *name);

void log_file_remove(const char *name);

/* This rank's number in the recording, and a digest of the recording's path. */
uint32_t log_file_get_rank(void);
uint32_t log_file_get_recording_id(void);

/* Maps a range beyond the end of the file, so that rr has no contents to copy. */
void *log_file_map(int fd, off_t offset, size_t size, int protection, int flags);

/* Allocates a new range, zero-filled. A full disk is a fatal error here, not a later SIGBUS. */
void log_file_allocate(int fd, off_t offset, size_t size);

/* Reports errno as a recording failure, and terminates the process. */
_Noreturn void log_file_fail(void);
