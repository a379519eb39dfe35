/* Signed integers in 1 to 10 bytes: zigzag encoding, and then LEB128. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_VARINT_SIZE = 10 };

/* Returns the number of bytes stored at `bytes`. */
static inline size_t varint_encode(uint8_t *bytes, int64_t value)
{
    uint64_t rest = (uint64_t)value << 1 ^ (uint64_t)(value >> 63);
    size_t size = 0;

    for (; rest >= 0x80; rest >>= 7)
        bytes[size++] = rest | 0x80;
    bytes[size++] = rest;
    return size;
}

struct varint_reader {
    const uint8_t *next, *end;
    bool is_truncated;
};

static inline int64_t varint_decode(struct varint_reader *reader)
{
    uint64_t value = 0;

    for (int shift = 0; shift < 64 && reader->next < reader->end; shift += 7) {
        value |= (uint64_t)(*reader->next & 0x7f) << shift;
        if (*reader->next++ < 0x80)
            return (int64_t)(value >> 1 ^ -(value & 1));
    }
    reader->is_truncated = true;
    return 0;
}
