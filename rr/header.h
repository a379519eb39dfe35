/* A trace's header, RR_VERSION_FILE. Errors name the file. */
#pragma once

#include "support/support.h"

/* Sets `cpu` to the CPU that replay binds itself to, or -1. */
bool header_read_cpu(const char *trace, int *cpu, GError **error);

/* With this flag set, replay treats a buffered system call that added no tick as a thread exit. */
bool header_clear_forced_tick(const char *trace, GError **error);

/* Creates the header from `contents`, which rr wrote as if it had failed. */
bool header_create(const char *trace, const void *contents, size_t size, GError **error);

/* Whether rr failed, as it may when its tracee is killed. The events that it wrote still replay. */
bool trace_has_rr_failure(const char *trace);
