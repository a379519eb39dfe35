/*
 * The lock files that show that a rank is being recorded or finalized. The holder has an flock.
 * That may be unsupported, or invisible to other hosts, so it also updates the modification time.
 */
#pragma once

#include <stdbool.h>

/* Writes this process group's identity to the new lock file `fd`, and starts to update its time. */
struct rank_lock *rank_lock_start_heartbeat(int fd);

/* Waits for the lock whose files start with `prefix`. Returns NULL, with errno set, on failure. */
struct rank_lock *rank_lock_acquire(const char *prefix);

/* Also closes the lock file, and frees `lock`. */
void rank_lock_release(struct rank_lock *lock);

/* Whether a process has an flock on the file at `path`, or may still be updating its time. */
bool rank_lock_is_held(const char *path);
