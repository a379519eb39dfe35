/* The digest of an omitted read. Every processor that rr supports has the crc32 instruction. */
#include <nmmintrin.h>
#include <string.h>

#include "common/payload_format.h"

static inline uint64_t load_word(const char *bytes)
{
    uint64_t word;

    memcpy(&word, bytes, sizeof word);
    return word;
}

__attribute__((target("sse4.2"))) uint32_t compute_chunk_digest(const void *bytes, size_t size)
{
    const char *next = bytes, *end = next + size;
    uint64_t first = size, second = 1, third = 2, fourth = 3;

    /* Independent lanes hide the instruction's latency. */
    for (; end - next >= 32; next += 32) {
        first = _mm_crc32_u64(first, load_word(next));
        second = _mm_crc32_u64(second, load_word(next + 8));
        third = _mm_crc32_u64(third, load_word(next + 16));
        fourth = _mm_crc32_u64(fourth, load_word(next + 24));
    }
    uint32_t digest = _mm_crc32_u64(_mm_crc32_u64(0, first << 32 | second), third << 32 | fourth);

    for (; next < end; next++)
        digest = _mm_crc32_u8(digest, *next);
    return digest ? digest : 1;
}
