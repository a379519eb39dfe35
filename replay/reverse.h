/* Reverse execution. With ticks it is rr's own. */
#pragma once

#include "replay/call_markers.h"
#include "replay/execution.h"

#define replay_can_reverse(process) ((process)->control || (process)->target->summary.has_ticks)

/*
 * replay_run for RESUME_REVERSE_CONTINUE and RESUME_REVERSE_STEP. As in gdb, a watchpoint stops
 * before its store. With no hit, process->stop is STOP_HISTORY_START. `start` is NULL, or for
 * RESUME_REVERSE_CONTINUE a position to search from instead of the current one.
 */
bool replay_reverse(struct replay_process *process, struct position *start,
                    const breakpoint_set *breakpoints, const struct resume_request *request,
                    GError **error);

/*
 * Goes to `position`, and tries to make it a POSITION_STEP whose ancestors have snapshots. It must
 * be the current position, or one in the same event that has a snapshot.
 */
bool replay_prepare_step_back(struct replay_process *process, struct position *position,
                              GError **error);

/*
 * Goes to the last hit of `breakpoints` before the current position and after `since` (call 0 for
 * no limit), and sets process->stop. A watchpoint stops after its store, which may be the current
 * position. If there is none, `*is_found` is false and the position is unchanged.
 */
bool replay_find_last_hit(struct replay_process *process, const breakpoint_set *breakpoints,
                          struct call_marker since, bool *is_found, GError **error);
