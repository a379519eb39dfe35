/*
 * Reads buffers of a replayed rank as its MPI calls begin or return. The replay copies them to a
 * pipe as it runs, with or without ticks, so a request costs no ptrace stop.
 */
#pragma once

#include "analysis/messages.h"
#include "replay/engine.h"

struct memory_capture;

/* The number of queued requests that keeps the replay running while the client reads. */
enum { CAPTURE_WINDOW = 4096 };

/* Starts a replay of its own. Captures with different engines may be used in different threads. */
struct memory_capture *capture_open(struct replay_engine *engine, int rank, GError **error);
/* `capture` may be NULL. */
void capture_close(struct memory_capture *capture);

/*
 * Queues a request for the first `size` packed bytes of `buffer`, which has a type map. A moment
 * that is earlier than that of a previous request is read by stopping a second replay, which is
 * slow. So is a return that another call overtook, and any request to a format 1 recording.
 */
void capture_request(struct memory_capture *capture, const struct buffer *buffer, int64_t size,
                     struct call_moment moment);
/* Whether the client should read before it makes more requests. */
bool capture_is_full(const struct memory_capture *capture);

/* The bytes of the oldest request, valid until the next read. After a failure, later ones remain.
 */
const uint8_t *capture_read(struct memory_capture *capture, GError **error);
