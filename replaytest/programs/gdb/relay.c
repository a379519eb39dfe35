/* Sends values to rank 0 of 3 through different MPI operations, for `mpi origin` to trace. */
#include <mpi.h>

#define WORLD MPI_COMM_WORLD

static double chain[4], relayed[2];
static int repeated, setting, own[2], gathered[3][2], sum, column[4];
static int parts[3], part, swapped[3], shared[3];

static void relay_values(int rank)
{
    MPI_Request request;

    if (rank == 2) {
        for (int i = 0; i < 4; i++)
            chain[i] = 0.5 + i;
        MPI_Send(chain, 4, MPI_DOUBLE, 1, 0, WORLD);
    } else if (rank == 1) {
        MPI_Recv(chain, 4, MPI_DOUBLE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(chain + 1, 2, MPI_DOUBLE, 0, 0, WORLD);
    } else {
        MPI_Irecv(relayed, 2, MPI_DOUBLE, 1, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        relayed[0]++;
    }
}

/* The second message changes no byte, so it triggers no watchpoint. */
static void send_same_value(int rank)
{
    if (rank > 0) {
        repeated = 7;
        MPI_Send(&repeated, 1, MPI_INT, 0, 1, WORLD);
    }
    for (int sender = 1; rank == 0 && sender < 3; sender++)
        MPI_Recv(&repeated, 1, MPI_INT, sender, 1, WORLD, MPI_STATUS_IGNORE);
}

static void send_strided(int rank)
{
    MPI_Datatype every_other;

    MPI_Type_vector(2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    if (rank == 1)
        MPI_Send(own, 2, MPI_INT, 0, 2, WORLD);
    if (rank == 0)
        MPI_Recv(column, 1, every_other, 1, 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&every_other);
}

static void distribute_values(int rank)
{
    parts[0] = 30 + rank;
    parts[1] = parts[2] = -1;
    shared[rank] = 40 + rank;
    MPI_Scatter(parts, 1, MPI_INT, &part, 1, MPI_INT, 2, WORLD);
    MPI_Alltoall(parts, 1, MPI_INT, swapped, 1, MPI_INT, WORLD);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, shared, 1, MPI_INT, WORLD);
}

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    relay_values(rank);
    send_same_value(rank);
    if (rank == 1)
        setting = 42;
    own[0] = 10 + rank;
    own[1] = 20 + rank;
    MPI_Bcast(&setting, 1, MPI_INT, 1, WORLD);
    MPI_Gather(own, 2, MPI_INT, gathered, 2, MPI_INT, 0, WORLD);
    MPI_Allreduce(own, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    send_strided(rank);
    distribute_values(rank);
    MPI_Finalize();
    return 0;
}
