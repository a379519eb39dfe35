/* Runs a replay to where the rank last printed a text. */
#pragma once

#include "analysis/analysis.h"
#include "replay/process.h"

/*
 * Returns a replay of `rank`, stopped in libc where the last occurrence of `text` on stdout or
 * stderr was completed: in stdout's buffer, or else in a write. `*is_flush` is set if that write
 * also has later lines, so that the program had buffered `text` in some other way.
 */
struct replay_process *seek_output(struct replay_engine *engine, struct analysis *analysis,
                                   int rank, const char *text, bool *is_flush, GError **error);
