/* MPIDU_Init_shm's barrier and blocks, and the address table, with no shared memory. */
#ifndef NOSHM_NODE_H_INCLUDED
#define NOSHM_NODE_H_INCLUDED

#include "noshm_hub.h"
#include "noshm_settings.h"

/* No smaller than MPIDU_INIT_SHM_BLOCK_SIZE, a cache line. */
#define NOSHM_BLOCK_SIZE 128

struct noshm_block {
    char bytes[NOSHM_BLOCK_SIZE];
};

/* The caller fills in all but `hub`, and owns the arrays, each of `local_size` entries. */
struct noshm_node {
    struct noshm_settings settings;
    int rank, size;
    int local_rank, local_size;
    const int *world_ranks;
    struct noshm_block *blocks; /* zeroed */
    int *sockets;
    struct noshm_hub hub;
};

/* Open, barrier and gather_addresses are collective over the job, even on a single-rank node. */
const char *noshm_node_open(struct noshm_node *node);
void noshm_node_close(struct noshm_node *node);

/* Sets this rank's block, which the node's other ranks see after the next barrier. */
void noshm_node_put(struct noshm_node *node, const void *data, size_t length);
const char *noshm_node_barrier(struct noshm_node *node);

/* Points `block` at a private copy of a local rank's block as it was at the last barrier. */
const char *noshm_node_query(struct noshm_node *node, int local_rank, void **block);

/* Stores world rank r's network address at table + r * stride, for every r. */
const char *noshm_node_gather_addresses(struct noshm_node *node, const void *address, int length,
                                        void *table, int stride);

#endif
