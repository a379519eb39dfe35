/* Most programs repeat their arrays, so they are hashed on each call and encoded only when new. */
#include "shim/pmpi/layouts.h"

#include <stdlib.h>

#include "shim/pmpi/contexts.h"
#include "shim/pmpi/datatypes.h"
#include "shim/pmpi/definitions.h"
#include "shim/pmpi/writer.h"

struct arrays {
    const void *counts, *displacements, *types;
    bool has_large_counts, has_large_displacements;
    int length;
};

static int64_t read_integer(const void *array, bool is_large, int index)
{
    return is_large ? ((const int64_t *)array)[index] : ((const int *)array)[index];
}

/* Hashes the entries of a layout_record, and appends them to `encoded` unless that is NULL. */
__attribute__((always_inline)) static inline uint64_t scan_entries(const struct arrays *arrays,
                                                                   struct varint_buffer *encoded)
{
    uint64_t hash = journal_hash(RECORD_LAYOUT, arrays->types != NULL), end = 0;

    for (int i = 0; i < arrays->length; i++) {
        int64_t count = read_integer(arrays->counts, arrays->has_large_counts, i);
        uint64_t displacement =
            arrays->displacements
                ? (uint64_t)read_integer(arrays->displacements, arrays->has_large_displacements, i)
                : end;
        const int64_t entry[] = {
            count, (int64_t)(displacement - end),
            arrays->types && count > 0 ? get_datatype_id(abi_read_handle(arrays->types, i)) : 0};

        hash = journal_hash(journal_hash(hash, count ^ entry[2] << 37), entry[1]);
        end = displacement + count;
        if (encoded)
            append_varints(encoded, entry, sizeof entry / sizeof *entry);
    }
    return hash;
}

__attribute__((cold, noinline)) static uint32_t write_layout(const struct arrays *arrays)
{
    static uint32_t count;
    struct layout_record record = {arrays->length, arrays->types != NULL};
    struct varint_buffer encoded = {0};

    scan_entries(arrays, &encoded);
    write_definition(RECORD_LAYOUT, ++count, &record, sizeof record, encoded.bytes, encoded.size);
    free(encoded.bytes);
    return count;
}

uint32_t find_or_define_layout(const struct pmpi_call *call, uint32_t context, bool receives)
{
    /* MPI_Reduce_scatter has one array, of the local group's counts, for both buffers. */
    bool is_reduction = has_arg(call, OPERATION);
    const struct side_positions *side = &call->function->sides[receives];
    struct context_sizes sizes = get_context_sizes(context);
    bool is_large = call->function->traits & LARGE_COUNTS;
    struct arrays arrays = {(const void *)call->by_position[side->counts],
                            (const void *)call->by_position[side->displacements],
                            (const void *)call->by_position[side->types],
                            is_large,
                            is_large,
                            is_reduction ? sizes.local : sizes.remote};

    if (!arrays.counts || (side->displacements && !arrays.displacements) ||
        (side->types && !arrays.types))
        return 0;
    if (call->function->traits & NEIGHBORS) {
        arrays.length = receives ? sizes.sources : sizes.destinations;
        arrays.has_large_displacements |= arrays.types != NULL;
    }
    uint32_t *id = find_definition_id(scan_entries(&arrays, NULL));
    if (!*id)
        *id = write_layout(&arrays);
    return *id;
}

uint32_t define_int_layout(const struct pmpi_call *call, uint32_t context, bool receives,
                           uint64_t hash)
{
    /* This may evict the entry of `hash`, so that is looked up afterwards. */
    uint32_t id = find_or_define_layout(call, context, receives);

    return *find_definition_id(hash) = id;
}
