/* A signed overflow, which is not fatal, and then a use after free if there is an argument. */
#include <limits.h>
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    int *volatile cells = malloc(sizeof *cells);
    volatile int count = INT_MAX;

    MPI_Init(&argc, &argv);
    count += argc; /* overflow */
    MPI_Barrier(MPI_COMM_WORLD);
    free(cells);
    if (argc > 1)
        *cells = 1; /* use after free */
    MPI_Finalize();
}
