/* Sends argv[1] batches of messages around a ring: 33 calls per batch on each rank. */
#include <mpi.h>
#include <stdlib.h>

enum { BATCH_SIZE = 16 };

int main(int argc, char **argv)
{
    MPI_Request requests[2 * BATCH_SIZE];
    MPI_Comm reversed;
    int rank, size, in[BATCH_SIZE], sum;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    MPI_Comm_rank(reversed, &rank);
    MPI_Comm_size(reversed, &size);
    for (long remaining = strtol(argv[1], NULL, 10); remaining > 0; remaining--) {
        MPI_Status statuses[2 * BATCH_SIZE];

        for (int i = 0; i < BATCH_SIZE; i++) {
            MPI_Irecv(&in[i], 1, MPI_INT, (rank + size - 1) % size, i, reversed, &requests[i]);
            MPI_Isend(&rank, 1, MPI_INT, (rank + 1) % size, i, reversed, &requests[BATCH_SIZE + i]);
        }
        MPI_Waitall(2 * BATCH_SIZE, requests, statuses);
    }
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, reversed);
    MPI_Finalize();
    return 0;
}
