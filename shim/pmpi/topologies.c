/* Lists neighbours in the order of the blocks of a neighbourhood collective. */
#include "shim/pmpi/topologies.h"

#include <stdlib.h>
#include <string.h>

#include "shim/shim.h"

int PMPI_Topo_test(mpi_word comm, int *topology);
int PMPI_Cartdim_get(mpi_word comm, int *dimension_count);
int PMPI_Cart_shift(mpi_word comm, int dimension, int distance, int *source, int *destination);
int PMPI_Graph_neighbors_count(mpi_word comm, int rank, int *count);
int PMPI_Graph_neighbors(mpi_word comm, int rank, int capacity, int *neighbors);
int PMPI_Dist_graph_neighbors_count(mpi_word comm, int *source_count, int *destination_count,
                                    int *is_weighted);
int PMPI_Dist_graph_neighbors(mpi_word comm, int source_count, int *sources, int *source_weights,
                              int destination_count, int *destinations, int *destination_weights);

static struct topology_record *create_topology(int source_count, int destination_count)
{
    struct topology_record *topology = shim_realloc_array(
        NULL, sizeof *topology + ((size_t)source_count + destination_count) * sizeof(int32_t), 1);

    *topology = (struct topology_record){source_count, .destination_count = destination_count};
    return topology;
}

static struct topology_record *copy_sources_to_destinations(struct topology_record *topology)
{
    memcpy(topology->ranks + topology->source_count, topology->ranks,
           topology->source_count * sizeof *topology->ranks);
    return topology;
}

static struct topology_record *query_cartesian(mpi_word comm)
{
    int dimension_count = 0;

    NEXT(PMPI_Cartdim_get)(comm, &dimension_count);
    struct topology_record *topology = create_topology(2 * dimension_count, 2 * dimension_count);
    int *ranks = topology->ranks;

    topology->is_cartesian = true;
    for (int dimension = 0; dimension < dimension_count; dimension++, ranks += 2) {
        NEXT(PMPI_Cart_shift)(comm, dimension, 1, &ranks[0], &ranks[1]);
        ranks[0] = abi_decode_peer(ranks[0]);
        ranks[1] = abi_decode_peer(ranks[1]);
    }
    return copy_sources_to_destinations(topology);
}

static struct topology_record *query_graph(mpi_word comm)
{
    int rank = 0, count = 0;

    NEXT(PMPI_Comm_rank)(comm, &rank);
    NEXT(PMPI_Graph_neighbors_count)(comm, rank, &count);
    struct topology_record *topology = create_topology(count, count);
    NEXT(PMPI_Graph_neighbors)(comm, rank, count, topology->ranks);
    return copy_sources_to_destinations(topology);
}

static struct topology_record *query_distributed_graph(mpi_word comm)
{
    int source_count = 0, destination_count = 0, is_weighted;

    NEXT(PMPI_Dist_graph_neighbors_count)(comm, &source_count, &destination_count, &is_weighted);
    struct topology_record *topology = create_topology(source_count, destination_count);
    int *ranks = topology->ranks;
    int *weights = shim_realloc_array(NULL, 1 + source_count + destination_count, sizeof *weights);

    NEXT(PMPI_Dist_graph_neighbors)
    (comm, source_count, ranks, weights, destination_count, ranks + source_count,
     weights + source_count);
    free(weights);
    return topology;
}

struct topology_record *query_topology(mpi_word comm)
{
    int kind = 0;

    NEXT(PMPI_Topo_test)(comm, &kind);
    if (kind == abi.cartesian_topology)
        return query_cartesian(comm);
    if (kind == abi.graph_topology)
        return query_graph(comm);
    return kind == abi.distributed_graph_topology ? query_distributed_graph(comm) : NULL;
}
