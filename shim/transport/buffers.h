/* A cursor into an iovec array, for scatter/gather copies. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

struct buffers {
    const struct iovec *next;
    size_t offset; /* within *next */
    size_t transferred, remaining;
};

static inline struct buffers buffers_init(const struct iovec *list, size_t count)
{
    struct buffers buffers = {.next = list};

    for (size_t i = 0; i < count; i++)
        buffers.remaining += list[i].iov_len;
    return buffers;
}

/* Copies `size` bytes (at most buffers->remaining) from or to `bytes`, and advances. */
static inline void buffers_copy(struct buffers *buffers, char *bytes, size_t size, bool to_buffers)
{
    buffers->transferred += size;
    buffers->remaining -= size;
    for (size_t chunk; size; size -= chunk, bytes += chunk) {
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): size <= remaining
        char *address = (char *)buffers->next->iov_base + buffers->offset;

        chunk = MIN(size, buffers->next->iov_len - buffers->offset);
        if (chunk)
            memcpy(to_buffers ? address : bytes, to_buffers ? bytes : address, chunk);
        buffers->offset += chunk;
        if (buffers->offset == buffers->next->iov_len) {
            buffers->next++;
            buffers->offset = 0;
        }
    }
}
