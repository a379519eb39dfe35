/* Operations on many ranks. Each sets errors[i], which must be NULL, if ranks[i] fails. */
#pragma once

#include "replay/target.h"

typedef void rank_operation(struct rank *const *ranks, size_t count, const struct rr *rr,
                            progress_callback *on_progress, GError **errors);

/* Replays each rank to its end: in parallel, and by group replay if it has omitted payloads. */
rank_operation verify_ranks;

/* Restores each rank's omitted payloads. */
rank_operation restore_ranks;

/*
 * Returns a new array with a number below `count` for each rank, counted from 0. Ranks that may
 * need the same group replay have the same number.
 */
size_t *partition_ranks(struct rank *const *ranks, size_t count);

/*
 * Restores the ranks in `list`, or all if it is NULL, with one group replay rather than one for
 * each. It ignores failures: replay_prepare then streams the payloads, or reports the cause.
 */
void restore_listed_ranks(const struct recording *recording, const char *list, const struct rr *rr,
                          progress_callback *on_progress);
