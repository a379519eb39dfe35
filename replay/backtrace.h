/* The stack of a rank at its fatal signal, by replay: for a recording that has no snapshot of it.
 */
#pragma once

#include "analysis/analysis.h"

/* Whether replaying `rank` will take a few seconds at most. */
bool backtrace_is_fast(const struct analysis *analysis, const struct rank *rank);

/* On failure, returns no frames and sets `error`. The frames live until the process exits. */
struct stack backtrace_unwind_at_signal(struct analysis *analysis, struct rank *rank, int signal,
                                        GError **error);
