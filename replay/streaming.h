/*
 * Supplies a rank's omitted payloads with no disk space. A group replay runs a little ahead of the
 * rank's replays, into a window in memory, and restarts if one of them asks for earlier bytes.
 */
#pragma once

#include "replay/target.h"

typedef void unavailable_callback(const struct rank *rank, const GError *cause);

/* Points target->trace at a view that a thread serves until the process exits. */
bool start_streaming(struct replay_target *target, unavailable_callback *on_unavailable,
                     GError **error);
