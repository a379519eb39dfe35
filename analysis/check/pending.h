/* Tracks the buffers that MPI owns on one rank, and finds those that overlap. */
#pragma once

#include "analysis/check/checker.h"

/* `samples` may be NULL. */
struct pending_buffers *pending_buffers_new(struct checker *checker, const struct journal *journal,
                                            struct rank_samples *samples);
void pending_buffers_free(struct pending_buffers *pending);

/* Takes each of the rank's calls, in order. */
void check_call_buffers(struct pending_buffers *pending, const struct call *call);
