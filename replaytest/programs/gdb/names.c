/* One message, from a function and on a communicator whose names the test chooses. */
#include <mpi.h>

static int value;

static void FUNCTION(MPI_Comm comm, int rank)
{
    if (rank == 0) {
        MPI_Recv(&value, 1, MPI_INT, 1, 0, comm, MPI_STATUS_IGNORE);
    } else {
        value = 5;
        MPI_Send(&value, 1, MPI_INT, 0, 0, comm);
    }
}

int main(int argc, char **argv)
{
    MPI_Comm comm;
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, argv[1]);
    FUNCTION(comm, rank);
    MPI_Finalize();
    return 0;
}
