/* Resolves code addresses to functions and source lines, with libdw. */
#pragma once

#include "analysis/analysis.h"
#include "recording/snapshots.h"

struct journal;

/* analysis_get_stack for any journal. */
struct stack get_site_stack(struct analysis *analysis, struct journal *journal, uint32_t site);

/*
 * The stack of `rank` that `frames`, an array of struct snapshot_frame, has from index `first` on.
 * It omits rr's and rrmpi's frames and those that raise a signal or call main. It may be empty.
 */
struct stack resolve_snapshot_stack(struct analysis *analysis, int rank, const GArray *frames,
                                    guint first);
