/* Determines from the journals which MPI operation wrote a memory range of a replayed rank. */
#pragma once

#include "analysis/flows.h"
#include "replay/call_markers.h"

/*
 * The last operation that is complete at the position of `process`, and is certain to have written
 * part of `range`. These return a flow whose call number is 0 if there is none.
 */
struct flow find_last_delivery(struct analysis *analysis, struct replay_process *process,
                               struct memory_range range);

/* An operation that may write part of `range`, began after call `since`, and is active in `id`. */
struct flow find_active_delivery(struct analysis *analysis, struct call_id id, uint32_t since,
                                 struct memory_range range);

/*
 * Sets `*result` to a new replay of the target of `flow`, a FLOW_WINDOW_READ, stopped at the start
 * of the only period in which the read may have happened and the memory equals `value`. Sets it to
 * NULL if there is no such period or several, and on error.
 */
bool find_window_read(struct analysis *analysis, struct replay_engine *engine,
                      const struct flow *flow, const void *value, struct replay_process **result,
                      GError **error);
