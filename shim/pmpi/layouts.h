/* Writes the per-rank counts, displacements and datatypes of a collective. Needs the writer's lock.
 */
#pragma once

#include "shim/pmpi/definitions.h"
#include "shim/pmpi/function.h"
#include "shim/pmpi/handles.h"

/* get_layout_id for any kind of arrays. `context` is the id of the communicator. */
uint32_t find_or_define_layout(const struct pmpi_call *call, uint32_t context, bool receives);

/* The same, and caches the id under `hash` too. */
uint32_t define_int_layout(const struct pmpi_call *call, uint32_t context, bool receives,
                           uint64_t hash);

/*
 * Returns the id of the layout of one buffer of `call`, defining it on first use. Returns 0 if that
 * buffer has no arrays, or if one is NULL.
 */
static inline uint32_t get_layout_id(const struct pmpi_call *call,
                                     const struct handle_info *context, bool receives)
{
    const struct side_positions *side = &call->function->sides[receives];
    const uint32_t *counts = (const uint32_t *)call->by_position[side->counts],
                   *displacements = (const uint32_t *)call->by_position[side->displacements];
    uint64_t hash = RECORD_LAYOUT;

    if (!side->has_int_arrays || !counts || !displacements)
        return find_or_define_layout(call, context->id, receives);
    for (int i = 0; i < context->peer_count; i++)
        hash = journal_hash(hash, (uint64_t)counts[i] << 32 | displacements[i]);
    uint32_t *id = find_definition_id(hash);

    return *id ? *id : define_int_layout(call, context->id, receives, hash);
}
