/* Restoring writes a rank's omitted payloads to its RESTORED_FILE, so that it replays alone. */
#pragma once

#include "replay/target.h"

/* The client's display of a restoration that replay_prepare starts. Either may be NULL. */
struct restore_observer {
    progress_callback *on_progress;
    void (*on_warning)(const char *message);
};

extern struct restore_observer restore_observer;

/* Whether the missing bytes of `targets` fit on their file system. */
bool check_restore_space(struct replay_target *const *targets, size_t count, GError **error);

/*
 * Restores `targets`, which are from replay_open_target, and continues earlier attempts. Returns
 * false if it cannot start or write. Sets errors[i] if some bytes of targets[i] are unavailable:
 * that rank then replays up to the first of them.
 */
bool restore_targets(struct replay_target *const *targets, size_t count, GError **errors,
                     GError **error);

/* Restores one target, or streams its payloads if they do not fit on the disk. */
bool supply_payloads(struct replay_target *target, GError **error);
