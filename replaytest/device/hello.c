/* The smallest MPI program. Its process id and clock differ in every run that is not a replay. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("rank %d: hello from process %d at %.9f\n", rank, (int)getpid(), MPI_Wtime());
    MPI_Finalize();
    return 0;
}
