/* Prepares and advances the replays of several ranks at once. */
#pragma once

#include "analysis/analysis.h"
#include "replay/process.h"

/* How many of the recording's ranks can replay at once on the allowed CPUs, in `memory` bytes. */
size_t count_concurrent_replays(const struct recording *recording, uint64_t memory);

/*
 * Restores the omitted payloads of the ranks that `engine` has not prepared, in one group replay
 * instead of one for each. engine_get_target reports a failure later.
 */
void restore_unprepared_ranks(const struct replay_engine *engine, progress_callback *on_progress);

/*
 * Leaves an idle replay of each rank at or after the start of its call, for replay_acquire. It
 * fails only if it is interrupted: a rank that cannot be replayed is skipped.
 */
bool advance_idle_replays(struct replay_engine *engine, const struct call_id *calls, size_t count,
                          GError **error);

/* Makes `engine` the owner of `process`. No thread may be using either engine. */
void transfer_process(struct replay_process *process, struct replay_engine *engine);
