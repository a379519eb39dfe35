/*
 * After an exchange, rank 0 waits in its own code for the file "release", rank 1 in MPI_Recv and
 * the others in MPI_Finalize. With an argument, rank 0 waits only briefly.
 */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static char bytes[64 << 10];
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Bcast(bytes, sizeof bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
    printf("rank %d is idle\n", rank);
    fflush(stdout);
    do
        usleep(rank == 0 ? 200000 : 0);
    while (rank == 0 && argc == 1 && access("release", F_OK) != 0);
    if (rank == 0)
        MPI_Send(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
