/*
 * Usage: planted_wait IDLE_RANK [CALL PEER DECOY]..., with one triple for each rank. Each rank
 * blocks in CALL, which needs only PEER to return. Some calls also involve DECOY, which they do not
 * need.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank;

/* A communicator of `owner`, `peer` and `decoy`, in that order. `decoy` may be MPI_UNDEFINED. */
static MPI_Comm create_comm(int owner, int peer, int decoy)
{
    MPI_Comm comm;

    MPI_Comm_split(MPI_COMM_WORLD,
                   rank == owner || rank == peer || rank == decoy ? 0 : MPI_UNDEFINED,
                   rank == owner  ? 0
                   : rank == peer ? 1
                                  : 2,
                   &comm);
    return comm;
}

static void block(const char *call, int peer, int decoy, int idle_rank, MPI_Comm pair,
                  MPI_Comm triple, MPI_Comm graph)
{
    int value = 0, values[3];
    MPI_Request requests[2];
    MPI_Group group;
    MPI_Comm created;

    if (!strcmp(call, "receive"))
        MPI_Recv(&value, 1, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (!strcmp(call, "synchronous_send")) {
        MPI_Issend(&value, 1, MPI_INT, peer, 1, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(values, 1, MPI_INT, idle_rank, 2, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    if (!strcmp(call, "eager_send")) {
        static char bytes[2000];

        MPI_Isend(bytes, sizeof bytes, MPI_BYTE, decoy, 3, MPI_COMM_WORLD, &requests[0]);
        MPI_Irecv(values, 1, MPI_INT, peer, 4, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    if (!strcmp(call, "broadcast"))
        MPI_Bcast(&value, 1, MPI_INT, 1, triple);
    if (!strcmp(call, "gather"))
        MPI_Gatherv(&value, 0, MPI_INT, values, (int[]){0, 1, 0}, (int[]){0, 1, 2}, MPI_INT, 0,
                    triple);
    if (!strcmp(call, "neighbors"))
        MPI_Neighbor_allgather(&value, 1, MPI_INT, values, 1, MPI_INT, graph);
    if (!strcmp(call, "group")) {
        MPI_Comm_group(pair, &group);
        MPI_Comm_create_group(triple, group, 0, &created);
    }
    if (!strcmp(call, "intercomm"))
        MPI_Intercomm_create(MPI_COMM_SELF, 0, triple, 1, 5, &created);
    if (!strcmp(call, "idle"))
        pause();
    abort();
}

int main(int argc, char **argv)
{
    MPI_Comm pair = MPI_COMM_NULL, triple = MPI_COMM_NULL, graph = MPI_COMM_NULL;
    int size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int owner = 0; owner < size; owner++) {
        int peer = atoi(argv[3 * owner + 3]), decoy = atoi(argv[3 * owner + 4]);
        MPI_Comm new_pair = create_comm(owner, peer, MPI_UNDEFINED),
                 new_triple = create_comm(owner, peer, decoy), new_graph;

        MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, rank == owner, &peer, MPI_UNWEIGHTED,
                                       rank == peer, &owner, MPI_UNWEIGHTED, MPI_INFO_NULL, 0,
                                       &new_graph);
        if (rank == owner)
            pair = new_pair, triple = new_triple, graph = new_graph;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    puts("started");
    fflush(stdout);
    block(argv[3 * rank + 2], atoi(argv[3 * rank + 3]), atoi(argv[3 * rank + 4]), atoi(argv[1]),
          pair, triple, graph);
}
