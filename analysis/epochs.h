/* Window synchronisation, for the other passes in analysis/. */
#pragma once

#include "analysis/arguments.h"
#include "analysis/index.h"

/* Whether the group argument of `call` has `member`, a rank in the call's context. */
bool call_group_has_member(const struct journal *journal, uint32_t call, int member);

bool ends_exposure_epoch(const struct journal *journal, uint32_t call);

/* The ranks that block a call on a window: all of them, or one of them if `any`. */
struct window_blockers {
    rank_set ranks;
    bool any;
};

struct window_blockers find_window_blockers(const struct analysis *analysis,
                                            const struct journal *journal, uint32_t call);
