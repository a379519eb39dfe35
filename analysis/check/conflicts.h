/* Checks the memory that one-sided calls access in their targets' windows. */
#pragma once

#include "analysis/check/clocks.h"
#include "analysis/one_sided.h"

enum epoch_kind { EPOCH_NONE, EPOCH_FENCE, EPOCH_START, EPOCH_SHARED_LOCK, EPOCH_EXCLUSIVE_LOCK };

struct epoch {
    enum epoch_kind kind;
    uint32_t id; /* equal on all origins: a count of fences, or the target's MPI_Win_post */
};

/* Returns a table of earlier accesses, for check_window_access. */
GHashTable *access_history_new(void);

void check_window_access(struct checker *checker, GHashTable *history, const struct call *call,
                         const struct window_access *access, struct epoch epoch,
                         const struct vector_clock *clock);
