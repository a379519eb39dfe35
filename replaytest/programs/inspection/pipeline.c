/* Passes numbered messages down a line of ranks, with blocking and polled receives. */
#include <mpi.h>
#include <unistd.h>

int sent_count, received_count;

int main(int argc, char **argv)
{
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int number = 1; number <= 6; number++) {
        MPI_Request request;
        int message = 0, is_complete = 0;

        if (rank == 1) {
            MPI_Recv(&message, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else if (rank) {
            MPI_Irecv(&message, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
            while (MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE), !is_complete)
                usleep(1000);
        }
        received_count = message;
        if (rank + 1 < size) /* forward */
            MPI_Send(&number, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD);
        sent_count = number;
    }
    return MPI_Finalize();
}
