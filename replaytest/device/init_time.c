/* Prints the seconds from the first rank's entry into MPI_Init to the last rank's return.
 * All ranks must be on one host, to share a clock. */
#include <mpi.h>
#include <stdio.h>
#include <time.h>

static double get_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    double entered = get_seconds();
    MPI_Init(&argc, &argv);
    double returned = get_seconds();

    /* Sleep, or an initialized rank would poll and take CPU time from ranks still in MPI_Init. */
    nanosleep(&(struct timespec){.tv_nsec = 500000000}, NULL);

    double first, last;
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Reduce(&entered, &first, 1, MPI_DOUBLE, MPI_MIN, 0, MPI_COMM_WORLD);
    MPI_Reduce(&returned, &last, 1, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%.3f\n", last - first);
    MPI_Finalize();
    return 0;
}
