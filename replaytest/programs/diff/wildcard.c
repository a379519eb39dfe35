/* Rank 0 receives from ranks 1 and 2 with a wildcard. The rank in the first argument sends first.
 * Rank 0 replies in the order of arrival. With a second argument, the result is independent of it.
 */
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int rank, first_sender = atoi(argv[1]), digits = 0, digit;
    MPI_Request request, barrier;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        MPI_Recv(&digits, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
        MPI_Wait(&barrier, MPI_STATUS_IGNORE);
        MPI_Recv(&digit, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        int senders[] = {digits, digit};

        digits = (argc > 2 ? 1 : 10) * digits + digit; /* depends on the order */
        for (int i = 0; i < 2; i++)
            MPI_Send(&digits, 1, MPI_INT, senders[i], 1, MPI_COMM_WORLD);
    } else {
        /* The barrier orders the sends, and both runs make the same calls. */
        MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
        if (rank != first_sender)
            MPI_Wait(&barrier, MPI_STATUS_IGNORE);
        MPI_Isend(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Wait(&barrier, MPI_STATUS_IGNORE);
        MPI_Recv(&digit, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
}
