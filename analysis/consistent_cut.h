/* A position for every rank, such that none has received a message that is not yet sent. */
#pragma once

#include "analysis/analysis.h"

/*
 * A rank's progress counts the entries into and returns from its MPI calls. So it is 2N - 2 just
 * before call N, 2N - 1 inside it, and 2N after it.
 */
#define get_progress_before(call) (2 * (uint64_t)(call)-2)
#define get_progress_inside(call) (2 * (uint64_t)(call)-1)
#define get_progress_after(call) (2 * (uint64_t)(call))

/* The position that the cut must contain. */
struct cut_anchor {
    int rank;
    uint32_t call; /* or 0, before the first */
    uint64_t progress;
    bool is_at_end; /* of the rank's recording */
};

/*
 * Returns a new array of each rank's progress, indexed by rank number. As far as consistency
 * allows, a rank is at the anchor's collective, or else at the call that it made at that time.
 */
uint64_t *find_consistent_cut(struct analysis *analysis, const struct recording *recording,
                              struct cut_anchor anchor);
