/* The last rank makes the error that the argument names, for a sanitizer to report. */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) static void leak_buffer(void)
{
    for (int i = 0; i < 8; i++)
        memset(malloc(24), 0, 24); /* leak */
}

int main(int argc, char **argv)
{
    int rank, size, *values = calloc(4, sizeof *values);

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const char *error = rank == size - 1 ? argv[1] : "none";

    if (strcmp(error, "overflow") == 0)
        values[2 + argc] = 1; /* overflow */
    if (strcmp(error, "undefined") == 0)
        values[0] = INT_MAX - 1 + argc; /* undefined */
    if (strcmp(error, "leak") == 0)
        leak_buffer();
    printf("rank %d\n", rank);
    fflush(stdout);
    free(values);
    MPI_Finalize();
}
