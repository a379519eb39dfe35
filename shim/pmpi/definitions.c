/* The cache of definitions is direct-mapped: an evicted one is written again under a new id. */
#include "shim/pmpi/definitions.h"

#include "common/varint.h"
#include "shim/shim.h"

struct cached_definition definition_cache[DEFINITION_CACHE_SIZE];

void append_varints(struct varint_buffer *buffer, const int64_t *values, size_t count)
{
    if (buffer->size + count * MAX_VARINT_SIZE > buffer->capacity) {
        buffer->capacity = 2 * (buffer->size + count * MAX_VARINT_SIZE);
        buffer->bytes = shim_realloc_array(buffer->bytes, buffer->capacity, 1);
    }
    for (size_t i = 0; i < count; i++)
        buffer->size += varint_encode(buffer->bytes + buffer->size, values[i]);
}
