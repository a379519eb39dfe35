/*
 * Group replay regenerates omitted payloads. It replays their senders together, and the senders of
 * those, and so on. This process is the broker: it checks the bytes that each replay sends against
 * the receiver's read index, and forwards them in the order in which the receiver read them.
 */
#pragma once

#include "replay/target.h"

/* Receives the omitted bytes of targets[index], in order. Returns false to be called again later.
 */
typedef bool payload_sink(size_t index, uint64_t offset, const void *bytes, size_t size,
                          void *context);

/*
 * `targets` are from replay_open_target, and outlive the group. If `sink` is NULL, the group
 * replays each to its end. Otherwise it regenerates their missing bytes. Fails if memory is
 * insufficient.
 */
struct group *group_start(struct replay_target *const *targets, size_t count, payload_sink *sink,
                          void *context, GError **error);

/*
 * Forwards what it can. Unless the sink took bytes, it then waits up to 0.1 s for more, or until
 * `wakeup_fd` (or -1) is readable. Returns false once the group is complete.
 */
bool group_step(struct group *group, int wakeup_fd);

/* From 0 to 1. */
double group_get_progress(const struct group *group);

/* Whether targets[index] succeeded, in a group that is complete. */
bool group_get_result(const struct group *group, size_t index, GError **error);

/* Runs a group with no sink, and sets errors[i] if targets[i] fails. `on_progress` may be NULL. */
void group_replay_to_end(struct replay_target *const *targets, size_t count,
                         void (*on_progress)(double fraction, void *context), void *context,
                         GError **errors);

/* Terminates the replays that are still running. */
void group_free(struct group *group);
