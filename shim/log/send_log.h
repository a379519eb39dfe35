/*
 * The sender's part of omitting payloads. Bytes go into the send log before the peer can read them.
 * When the log is full, a system call that rr traces makes all earlier sends replayable, and the
 * log is reused. So each logged byte is in the file or comes from replay, whenever the rank is
 * killed.
 *
 * Callers hold the transport lock, except for send_log_veto.
 */
#pragma once

#include <stdbool.h>

#include "common/payload_format.h"

/* Creates the log if necessary, and returns the id of a new stream. Its serial is 0 on failure. */
struct stream_id send_log_add_stream(void);

/* Whether receivers may still omit what this process sends. Once false, it stays false. */
bool send_log_is_usable(void);

/*
 * Adds a record of at most MAX_CHUNK_SIZE bytes, and returns the buffer for them. Fill it, call
 * send_log_publish, send the bytes, and call send_log_finish with the count that was sent.
 */
char *send_log_reserve(struct stream_id stream, uint64_t position, size_t size);
void send_log_publish(void);
void send_log_finish(size_t sent_size);

/*
 * Reports that this process's replay may diverge from here on, for `reason`, which is a constant.
 * Only `--payloads auto` heeds it.
 */
void send_log_veto(const char *reason);

/* Makes all logged bytes replayable, and removes the file. The log is then not usable. */
void send_log_close(void);

void send_log_reset_after_fork(void);
