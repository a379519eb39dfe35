/*
 * The files and messages with which omitted payloads are regenerated, shared by the shim and the
 * command. A stream is the bytes that one rank sends over one connection. See docs/payloads.md.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/un.h>

#include "common/log_format.h"

/* In a rank's trace directory. Finalizing redirects mappings of the first two to RESTORED_FILE. */
#define TRAMPOLINE_FILE "rrmpi-trampoline"
#define SEGMENT_PREFIX "rrmpi-omitted-"
#define RESTORED_FILE "rrmpi-restored"
#define SEND_LOG_FILE "rrmpi-sent"
#define READ_INDEX_SUFFIX ".reads"

/* The function in the shim at which a replay ends if the bytes of a read are unavailable. */
#define UNAVAILABLE_SYMBOL "rrmpi_payload_unavailable"

/* In the recording's directory, while the job runs. */
#define HOST_COUNTER_PREFIX ".stored-"
#define STREAMS_DIRECTORY ".streams"

enum {
    TRAMPOLINE_PAGE_SIZE = 4096, /* in RESTORED_FILE, the omitted bytes follow this page */
    SEGMENT_SIZE = 256 << 20,    /* of those bytes, mapped at a time */
    MAX_CHUNK_SIZE = 256 << 10,
    SEND_LOG_CAPACITY = 2 << 20,
};

/* Serial numbers start at 1. */
struct stream_id {
    uint32_t sender, serial;
};

/* One direction of a connection. `id` is zeroed until the bytes go into their sender's send log. */
struct stream_cursor {
    struct stream_id id;
    uint64_t position;
};

/*
 * An omitted read, or the header of a record of sent bytes. From a replay to the broker,
 * serial 0 is a request for omitted bytes, and `position` is their offset among all omitted bytes.
 */
struct chunk {
    struct stream_id stream;
    uint64_t position;
    uint32_t size;
    uint32_t digest; /* of a read only; 0 if the rank was killed before it was computed */
};

enum { READ_SLOT_BITS = 10, READ_SLOT_COUNT = 1 << READ_SLOT_BITS };

/*
 * A read index is a series of these, up to one that is all zero. A read continues the stream in its
 * slot. An entry with a size of 0 is followed by the slot's new struct stream_cursor.
 */
struct read_entry {
    uint32_t size_and_slot; /* the slot is in the low READ_SLOT_BITS */
    uint32_t digest;        /* as in struct chunk; 1 if the size is 0 */
};

/* The records of the bytes that were sent since the last event that is known to replay. */
struct send_log {
    volatile uint64_t used_size;
    volatile uint8_t is_vetoed; /* the supervisor sets it if the rank's replay may diverge */
    _Alignas(64) char records[SEND_LOG_CAPACITY];
};

/* Targets are addresses in the shim. */
struct trampoline_page {
    uint64_t receive_target, send_target;
    uint64_t replay_receive_target, replay_send_target;
    uint64_t restored_size;
    uint32_t message_length;
    uint32_t reconnects; /* each request has its own connection, and is repeated once if it fails */
    struct sockaddr_un broker; /* zeroed if there is none */
    char message[1024];        /* printed if the bytes of a read are unavailable */
};

/* A CRC-32C of four interleaved lanes. Never 0. */
uint32_t compute_chunk_digest(const void *bytes, size_t size);
