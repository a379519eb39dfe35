/* The parts of a collective's buffers, and the ranks that each comes from or goes to. */
#pragma once

#include "analysis/arguments.h"

struct buffer_block {
    /* A rank of the recording, PEER_NULL, or PEER_ANY if the block is sent to, or reduced from,
     * several. */
    int peer;
    struct buffer buffer; /* its address includes the displacement */
};

struct buffer_blocks {
    bool is_known; /* false if the journal lacks the arrays or the topology */
    /* Empty if this rank has no such buffer. The caller frees it with array_free. */
    ARRAY(struct buffer_block) list;
};

/*
 * The blocks that the collective `id` sends or receives, in the order of the ranks or neighbours.
 * For a persistent collective, `id` is the defining call. A send buffer that is MPI_IN_PLACE is
 * resolved to its part of the receive buffer, with `in_place` set. MPI_Reduce_scatter and
 * MPI_Reduce_scatter_block send one block, the whole vector.
 */
struct buffer_blocks get_collective_blocks(struct analysis *analysis, struct call_id id,
                                           enum direction direction);

/*
 * The index of the block that the call `sender` sends into block `index` of `receiver`, which is
 * the same collective. Returns -1 if MPI libraries differ in how they pair duplicate edges.
 */
int find_sent_block_index(struct analysis *analysis, struct call_id receiver, uint32_t index,
                          struct call_id sender);

/* The packed offset, in each contributor's send buffer, of the result that reduction `id` gets. */
int64_t get_reduction_offset(struct analysis *analysis, struct call_id id);

/* The ranks whose data the collective `id` needs, in order. It may include its own rank. */
rank_set find_contributing_ranks(struct analysis *analysis, struct call_id id);
