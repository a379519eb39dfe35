/* Requests a window that all ranks share, and prints the error. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    char text[MPI_MAX_ERROR_STRING];
    int *cell, length;
    MPI_Win window;

    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Error_string(
        MPI_Win_allocate_shared(sizeof *cell, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window),
        text, &length);
    printf("error: %s\n", text);
    return MPI_Finalize();
}
