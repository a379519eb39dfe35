/* A bidirectional byte stream in shared memory. Callers hold the transport lock. */
#pragma once

#include "common/payload_format.h"
#include "shim/transport/buffers.h"
#include "shim/transport/doorbell.h"

struct ring;

/*
 * Opens one end by a handshake on the Unix socket `fd`, and takes ownership of it. The
 * offering end creates the memory and can write immediately. Returns NULL on failure.
 */
struct ring *ring_open(int fd, bool offering);
void ring_close(struct ring *ring);

/* Reloads the peer's position for each ring whose doorbell slot is pending. */
void ring_refresh_all(void);

/* Byte counts as of the last refresh. */
size_t ring_count_readable(const struct ring *ring);
size_t ring_count_writable(const struct ring *ring);

/* Both transfer as many bytes as possible without blocking. */
void ring_read(struct ring *ring, struct buffers *buffers, bool peek);
void ring_write(struct ring *ring, struct buffers *buffers);

/* Reloads the peer's position unconditionally: it may have exited before notifying us. */
void ring_refresh(struct ring *ring);
