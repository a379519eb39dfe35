/* The loaded MPI library's representation of handles, special values and MPI_Status. */
#pragma once

#include <stddef.h>

#include "common/journal_format.h"
#include "shim/pmpi/pmpi.h"

enum { MAX_STATUS_SIZE = 32 };

/* The datatype constructors. The _INTEGER variants are the same as the others. */
enum combiner {
    COMBINER_UNKNOWN,
    COMBINER_NAMED,
    COMBINER_DUP,
    COMBINER_CONTIGUOUS,
    COMBINER_VECTOR,
    COMBINER_HVECTOR,
    COMBINER_INDEXED,
    COMBINER_HINDEXED,
    COMBINER_INDEXED_BLOCK,
    COMBINER_HINDEXED_BLOCK,
    COMBINER_STRUCT,
    COMBINER_SUBARRAY,
    COMBINER_DARRAY,
    COMBINER_F90_REAL,
    COMBINER_F90_COMPLEX,
    COMBINER_F90_INTEGER,
    COMBINER_RESIZED,
};

enum { ASSERTION_COUNT = 5 };

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there are only a few instances
struct abi {
    size_t handle_size, status_size;
    mpi_word comm_world, comm_self, comm_null, request_null, type_null, group_null;
    mpi_word type_byte, in_place, status_ignore;
    int any_source, proc_null, root, any_tag;
    int lock_exclusive, thread_multiple, error_truncate;
    mpi_word group_empty, window_null;
    mpi_word operations[REDUCTION_UNKNOWN]; /* by enum reduction */
    int assertions[ASSERTION_COUNT];        /* by bit number in enum assertion */
    int named_combiner, order_c, distribute_block, distribute_none, default_distribution;
    int cartesian_topology, graph_topology, distributed_graph_topology;
};

extern struct abi abi;

/* Initialises `abi`, after policy_apply. Returns false for an unknown library. */
bool abi_select(void);

/* Returns the handle passed by value in `slot`, without any undefined upper half. */
static inline mpi_word abi_get_handle(mpi_word slot)
{
    return abi.handle_size == sizeof(int) ? (uint32_t)slot : slot;
}

static inline mpi_word abi_read_handle(const void *array, int index)
{
    return abi.handle_size == sizeof(int) ? ((const uint32_t *)array)[index]
                                          : ((const mpi_word *)array)[index];
}

static inline int encode_invalid_value(int value)
{
    return value < INT32_MIN + INVALID_VALUE_BIAS ? INT32_MIN : value - INVALID_VALUE_BIAS;
}

/* These map the ABI's special ranks and tags to the values in common/call_kinds.h. */
static inline int abi_decode_peer(int rank)
{
    if (rank >= 0)
        return rank;
    if (rank == abi.any_source)
        return PEER_ANY;
    if (rank == abi.proc_null)
        return PEER_NULL;
    return rank == abi.root ? PEER_ROOT : encode_invalid_value(rank);
}

static inline int abi_decode_tag(int tag)
{
    if (tag >= 0)
        return tag;
    return tag == abi.any_tag ? TAG_ANY : encode_invalid_value(tag);
}

enum combiner abi_decode_combiner(int combiner);

/* Returns enum assertion flags. */
uint32_t abi_decode_assertion(int assertion);

/* Whether `handle` appears valid, so that querying it will not raise an MPI error. */
bool abi_is_valid_handle(mpi_word handle, mpi_word null_handle);

struct status_record abi_read_status(const void *statuses, int index);
