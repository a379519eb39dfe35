/* The data movement of MPI's collective operations. */
#pragma once

#include "analysis/analysis.h"

enum {
    LAYOUT_VARYING = 1 << 0,            /* a buffer has an array of counts */
    LAYOUT_BLOCK_PER_SENDER = 1 << 1,   /* in the receive buffer */
    LAYOUT_BLOCK_PER_RECEIVER = 1 << 2, /* in the send buffer */
    LAYOUT_REDUCED = 1 << 3,            /* the result combines the values of several ranks */
};

/* X(name, layout), with OTF2's names. The root's role is not here: it is in the call's traits. */
#define COLLECTIVE_OPERATIONS(X)                                                                   \
    X(BARRIER, 0)                                                                                  \
    X(BCAST, 0)                                                                                    \
    X(GATHER, LAYOUT_BLOCK_PER_SENDER)                                                             \
    X(GATHERV, LAYOUT_VARYING | LAYOUT_BLOCK_PER_SENDER)                                           \
    X(SCATTER, LAYOUT_BLOCK_PER_RECEIVER)                                                          \
    X(SCATTERV, LAYOUT_VARYING | LAYOUT_BLOCK_PER_RECEIVER)                                        \
    X(ALLGATHER, LAYOUT_BLOCK_PER_SENDER)                                                          \
    X(ALLGATHERV, LAYOUT_VARYING | LAYOUT_BLOCK_PER_SENDER)                                        \
    X(ALLTOALL, LAYOUT_BLOCK_PER_SENDER | LAYOUT_BLOCK_PER_RECEIVER)                               \
    X(ALLTOALLV, LAYOUT_VARYING | LAYOUT_BLOCK_PER_SENDER | LAYOUT_BLOCK_PER_RECEIVER)             \
    X(ALLTOALLW, LAYOUT_VARYING | LAYOUT_BLOCK_PER_SENDER | LAYOUT_BLOCK_PER_RECEIVER)             \
    X(ALLREDUCE, LAYOUT_REDUCED)                                                                   \
    X(REDUCE, LAYOUT_REDUCED)                                                                      \
    X(REDUCE_SCATTER, LAYOUT_VARYING | LAYOUT_REDUCED | LAYOUT_BLOCK_PER_RECEIVER)                 \
    X(REDUCE_SCATTER_BLOCK, LAYOUT_REDUCED | LAYOUT_BLOCK_PER_RECEIVER)                            \
    X(SCAN, LAYOUT_REDUCED)                                                                        \
    X(EXSCAN, LAYOUT_REDUCED)

#define OPERATION_ENUMERATOR(name, layout) OPERATION_##name,
enum collective_operation { OPERATION_OTHER, COLLECTIVE_OPERATIONS(OPERATION_ENUMERATOR) };

struct collective {
    enum collective_operation operation;
    unsigned layout; /* LAYOUT_ flags */
    bool from_root, to_root;
    bool is_basic_form; /* MPI_Gather, but not MPI_Igather, MPI_Gather_c or another variant */
};

/* All zero for a function that is no variant of one in the table, such as MPI_Start. */
struct collective describe_collective(const struct call *call);
