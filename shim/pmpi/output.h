/*
 * rr stops a process for each write to stdout or stderr, so that replay can print it. A burst of
 * output goes instead to a duplicate of the descriptor that rr does not watch. The shim then prints
 * it in replay, and adds it to the output log.
 */
#pragma once

#include <sys/types.h>

/* Enables that in this process. Not async-signal-safe. */
void output_enable_bursts(void);

/* Like write. `fd` is STDOUT_FILENO or STDERR_FILENO. */
ssize_t output_write(int fd, const void *bytes, size_t size);
