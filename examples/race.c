/* A race: rank 0 receives from MPI_ANY_SOURCE, so runs differ. A replay has the recorded order. */
#include <mpi.h>
#include <stdio.h>

enum { ROUNDS = 20 };

int main(int argc, char **argv)
{
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) {
        for (int i = 0; i < ROUNDS * (size - 1); i++) {
            MPI_Status status;
            int round;

            MPI_Recv(&round, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
            printf("message %d is from rank %d, round %d\n", i, status.MPI_SOURCE, round);
        }
        printf("rank 0 has heard from %d ranks\n", size - 1);
    } else {
        for (int round = 0; round < ROUNDS; round++)
            MPI_Ssend(&round, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
        printf("rank %d sent %d messages\n", rank, ROUNDS);
    }
    MPI_Finalize();
    return 0;
}
