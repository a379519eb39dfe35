/*
 * Derives a call's send and receive records from its arguments. Reads only those that MPI defines
 * as significant on this rank: others may be invalid. Needs the writer's lock, to define datatypes.
 */
#pragma once

#include "shim/pmpi/abi.h"
#include "shim/pmpi/datatypes.h"
#include "shim/pmpi/function.h"

enum { TRANSFER_WORDS = sizeof(struct transfer_record) / sizeof(uint64_t) };

/* Stores whole words, since loading a word after partial stores stalls the CPU. */
static inline uint64_t *pack_transfer(uint64_t *words, uint64_t head, int tag, int64_t count,
                                      mpi_word address)
{
    words[0] = head;
    words[1] = (uint32_t)tag | (uint64_t)count << 32;
    words[2] = address << 16 >> 16 | (uint64_t)(count >> 32) << 48;
    return words + TRANSFER_WORDS;
}

__attribute__((always_inline)) static inline uint64_t *
encode_transfer(uint64_t *words, const struct pmpi_call *call, bool receives, int peer, int tag)
{
    const struct side_positions *side = &call->function->sides[receives];
    enum record_type type = receives ? RECORD_RECEIVE : RECORD_SEND;
    mpi_word address = call->by_position[side->buffer], argument = call->by_position[side->count];

    if (address == abi.in_place)
        return pack_transfer(words, encode_record(type, 0, peer), tag, 0, ADDRESS_IN_PLACE);
    int64_t count = (call->function->traits & LARGE_COUNTS ? (int64_t)argument : (int)argument) +
                    side->implicit_count;
    uint32_t datatype = count ? get_datatype_id(abi_get_handle(call->by_position[side->type])) : 0;

    return pack_transfer(words, encode_record(type, datatype, peer), tag, count, address);
}

/* Returns an enum reduction, which takes the position of the tag. */
static inline int get_reduction(const struct pmpi_call *call)
{
    if (!has_arg(call, OPERATION))
        return REDUCTION_NONE;
    uint32_t id = handle_find(CLASS_OPERATION, abi_get_handle(get_arg(call, OPERATION))).id;
    return id ? (int)id : REDUCTION_UNKNOWN;
}

/* encode_transfers for a collective that has a root. */
uint64_t *encode_rooted_transfers(uint64_t *words, const struct pmpi_call *call,
                                  const struct handle_info *context);

__attribute__((always_inline)) static inline uint64_t *
encode_side(uint64_t *words, const struct pmpi_call *call, bool receives, int reduction)
{
    const struct side_positions *side = &call->function->sides[receives];

    if (!side->is_present)
        return words;
    return encode_transfer(words, call, receives,
                           abi_decode_peer((int)call->by_position[side->peer]) +
                               side->implicit_peer,
                           reduction | abi_decode_tag((int)call->by_position[side->tag]));
}

/* Stores up to two records at `words`, and returns their end. */
__attribute__((always_inline)) static inline uint64_t *
encode_transfers(uint64_t *words, const struct pmpi_call *call, const struct handle_info *context)
{
    if (has_arg(call, ROOT))
        return encode_rooted_transfers(words, call, context);
    int reduction = get_reduction(call);

    return encode_side(encode_side(words, call, false, reduction), call, true, reduction);
}
