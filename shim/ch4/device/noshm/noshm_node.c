/* Replaces the segment that MPICH's local ranks share at start-up with a private copy per rank,
 * which each barrier updates through the process manager or the node's sockets. */
#include "noshm_node.h"

#include "noshm_deadline.h"
#include "noshm_error.h"
#include "noshm_pmi.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KEY_SIZE = 40, HEX_SIZE = 2 * NOSHM_BLOCK_SIZE + 1 };

/* Counts PMI barriers. It is global, because PMI keys persist after MPI_Session_finalize. */
static unsigned epoch;

static bool uses_pmi(const struct noshm_node *node)
{
    return node->settings.barrier == NOSHM_BARRIER_PMI;
}

static const char *check_pmi(int status, const char *action)
{
    return status ? noshm_errorf("the process manager failed to %s during start-up", action) : NULL;
}

static void format_block_key(char key[KEY_SIZE], int rank)
{
    snprintf(key, KEY_SIZE, "-noshm-%u-%d", epoch, rank);
}

/* Publishes this rank's block but fetches none: most go unread, and a PMI get is a round trip. */
static const char *run_pmi_barrier(struct noshm_node *node)
{
    char key[KEY_SIZE], hex[HEX_SIZE];

    epoch++;
    format_block_key(key, node->rank);
    for (size_t i = 0; i < NOSHM_BLOCK_SIZE; i++)
        snprintf(hex + 2 * i, 3, "%02x", (unsigned char)node->blocks[node->local_rank].bytes[i]);
    return check_pmi(noshm_pmi_put(key, hex) || noshm_pmi_barrier(), "complete a barrier");
}

static const char *fetch_block(struct noshm_node *node, int local_rank)
{
    char key[KEY_SIZE], hex[HEX_SIZE];
    int rank = node->world_ranks[local_rank];

    format_block_key(key, rank);
    if (noshm_pmi_get(rank, key, hex, HEX_SIZE) || strlen(hex) != HEX_SIZE - 1)
        return check_pmi(1, "return a local rank's data");
    for (size_t i = 0; i < NOSHM_BLOCK_SIZE; i++) {
        char digits[] = {hex[2 * i], hex[2 * i + 1], '\0'};
        node->blocks[local_rank].bytes[i] = (char)strtol(digits, NULL, 16);
    }
    return NULL;
}

static const char *connect_hub(struct noshm_node *node)
{
    struct noshm_hub_name name = {{0}};
    bool is_leader = node->local_rank == 0;

    const char *error = is_leader ? noshm_hub_listen(&node->hub, &name) : NULL;
    if (!error)
        error = check_pmi(noshm_pmi_bcast_local(&name, sizeof name), "send the socket name");
    if (error)
        return error;
    return is_leader ? noshm_hub_accept(&node->hub) : noshm_hub_connect(&node->hub, &name);
}

static const char *run_socket_barrier(struct noshm_node *node)
{
    return noshm_hub_allgather(&node->hub, node->blocks, NOSHM_BLOCK_SIZE,
                               (size_t)node->local_size * NOSHM_BLOCK_SIZE);
}

static const char *gather_addresses(struct noshm_node *node, const void *address, int length,
                                    char *table, int stride)
{
    if (uses_pmi(node))
        return check_pmi(noshm_pmi_allgather(address, length, table, stride), "exchange addresses");

    /* As in stock MPICH, each address is fetched from PMI once per node, not once per rank. */
    if (node->local_size == node->size)
        memcpy(table + (size_t)node->rank * (size_t)stride, address, (size_t)length);
    else if (noshm_pmi_allgather_slice(address, length, table, stride))
        return check_pmi(1, "exchange addresses");
    int addresses_per_rank = (node->size + node->local_size - 1) / node->local_size;
    return noshm_hub_allgather(&node->hub, table, (size_t)addresses_per_rank * (size_t)stride,
                               (size_t)node->size * (size_t)stride);
}

static const char *run_with_timeout(struct noshm_node *node,
                                    const char *(*step)(struct noshm_node *))
{
    struct noshm_deadline deadline;
    const char *error = noshm_deadline_start(&deadline, node->settings.timeout);
    if (error)
        return error;
    error = step(node);
    noshm_deadline_stop(&deadline);
    return error;
}

const char *noshm_node_open(struct noshm_node *node)
{
    noshm_hub_init(&node->hub, node->local_rank, node->local_size, node->sockets);
    return run_with_timeout(node, uses_pmi(node) ? run_pmi_barrier : connect_hub);
}

void noshm_node_close(struct noshm_node *node)
{
    noshm_hub_close(&node->hub);
}

void noshm_node_put(struct noshm_node *node, const void *data, size_t length)
{
    memcpy(&node->blocks[node->local_rank], data, length);
}

const char *noshm_node_barrier(struct noshm_node *node)
{
    return run_with_timeout(node, uses_pmi(node) ? run_pmi_barrier : run_socket_barrier);
}

const char *noshm_node_query(struct noshm_node *node, int local_rank, void **block)
{
    *block = &node->blocks[local_rank];
    return uses_pmi(node) && local_rank != node->local_rank ? fetch_block(node, local_rank) : NULL;
}

const char *noshm_node_gather_addresses(struct noshm_node *node, const void *address, int length,
                                        void *table, int stride)
{
    struct noshm_deadline deadline;
    const char *error = noshm_deadline_start(&deadline, node->settings.timeout);
    if (error)
        return error;
    error = gather_addresses(node, address, length, table, stride);
    noshm_deadline_stop(&deadline);
    return error;
}
