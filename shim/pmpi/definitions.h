/*
 * Builds datatype and layout definitions, and finds those that the journal already has, so that a
 * program that recreates one in a loop does not repeat it. Needs the writer's lock.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Zero-initialised. The caller frees `bytes`. */
struct varint_buffer {
    uint8_t *bytes;
    size_t size, capacity;
};

void append_varints(struct varint_buffer *buffer, const int64_t *values, size_t count);

enum { DEFINITION_CACHE_SIZE = 4096 };

extern __attribute__((visibility("hidden"))) struct cached_definition {
    uint64_t hash;
    uint32_t id;
} definition_cache[DEFINITION_CACHE_SIZE];

/* The id of the definition whose contents have this `hash`. If it is 0, the caller sets it. */
static inline uint32_t *find_definition_id(uint64_t hash)
{
    struct cached_definition *entry = &definition_cache[hash % DEFINITION_CACHE_SIZE];

    if (entry->hash != hash)
        *entry = (struct cached_definition){hash, 0};
    return &entry->id;
}
