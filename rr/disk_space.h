/* Disk space is allocated ahead of rr's writes, so that a trace on a full disk can be completed. */
#pragma once

#include <stdbool.h>

/* Returns false, with errno set, if the disk is full or the quota is exhausted. */
bool trace_reserve_space(const char *trace);
void trace_release_space(const char *trace);
/* The part of trace_release_space that modifies none of rr's files. */
void trace_remove_reserve(const char *trace);

/* Call trace_reserve_space again once rr has written this many bytes. */
enum { RESERVE_STEP_SIZE = 512 << 10 };
