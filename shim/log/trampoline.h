/*
 * A trampoline is one indirect jump through a page that is mapped from a file. While recording it
 * leads to a `ret`. Replay maps another file there, which leads to code that transfers the bytes.
 * Callers hold the transport lock.
 */
#pragma once

#include <stdbool.h>

#include "common/payload_format.h"

/* Maps the page. Returns false in all but one process of a rank, which is the first to call it. */
bool trampoline_open(void);

/* In replay, fills `buffer` with the rank's next `size` omitted bytes, at most MAX_CHUNK_SIZE. */
void trampoline_receive(void *buffer, size_t size);

/* In group replay, passes `size` bytes of send log records to the broker. */
void trampoline_send(const void *records, size_t size);

/* Call in a forked child, which may not use its parent's trampolines. */
void trampoline_disable(void);

/*
 * In replay, the second writes `bytes` to the real descriptor `fd`. It requires the first, which
 * requires the layout of rr's page that has_record_only_stub checks. Neither needs the lock.
 */
void trampoline_open_echo(void);
void rrmpi_echo_output(int fd, const void *bytes, size_t size);
