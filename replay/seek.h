/* Moves a replay, in either direction, to an MPI call. */
#pragma once

#include "analysis/analysis.h"
#include "replay/process.h"

/*
 * Call 0 is the program's start. Stops in the user's frame, on the call instruction. If an
 * earlier execution of it is indistinguishable, stops after a poll, or just inside any other call.
 */
bool seek_call(struct replay_process *process, struct analysis *analysis, uint32_t number,
               GError **error);
