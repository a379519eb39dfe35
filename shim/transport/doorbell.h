/*
 * Each process has one doorbell: a shared page in which peers set the slot of each ring that they
 * modify, so a poll reads one byte for any number of peers. A sleeping process is woken through an
 * eventfd, wakeup_fd. Callers hold the transport lock.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* With more rings than this, several share a slot. */
enum { DOORBELL_SLOTS = 64 };

/* The descriptors and the slot index that a peer needs to notify this process. */
struct doorbell_handle {
    int page, wakeup_fd, slot;
};

/* A peer's mapped doorbell. `page` is NULL until the handshake completes. */
struct doorbell_peer {
    struct doorbell *page;
    int wakeup_fd, slot;
};

/* Shared memory that the guard ignores. On failure they return -1 and NULL. */
int shared_memory_create(size_t size);
void *shared_memory_map(int fd, size_t size);

/* Creates this process's doorbell on first use, and assigns a slot in it to `handle`. */
bool doorbell_allocate_slot(struct doorbell_handle *handle);

/* Takes ownership of the descriptors in `handle`. */
bool doorbell_open_peer(struct doorbell_peer *peer, const struct doorbell_handle *handle);
void doorbell_close_peer(struct doorbell_peer *peer);
void doorbell_notify_peer(const struct doorbell_peer *peer);

/* Clears the pending slots, and returns them as a bit mask. */
uint64_t doorbell_take_pending(void);

/*
 * To sleep: arm the doorbell, check readiness again, then poll the returned eventfd (-1 if there is
 * no doorbell). doorbell_wake_sleepers wakes the other threads of this process.
 */
int doorbell_arm(void);
void doorbell_disarm(bool was_woken);
void doorbell_wake_sleepers(void);

/* Whether parent and child both use the rings after a fork, making cached positions stale. */
void doorbell_handle_fork(bool in_child);
bool doorbell_is_shared_after_fork(void);
