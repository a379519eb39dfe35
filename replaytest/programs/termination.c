/*
 * Terminates a job as the scenario in argv[1] specifies. Rank 1 fails while the other ranks wait
 * for it. In "wait", "poll" and "compute" no rank fails, and the job must be stopped.
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int *volatile null_pointer;

static int is_equal(const char *a, const char *b)
{
    return a && strcmp(a, b) == 0;
}

int main(int argc, char **argv)
{
    const char *scenario = argv[1];
    int rank;

    if (is_equal(scenario, "before-init") &&
        (is_equal(getenv("PMI_RANK"), "1") || is_equal(getenv("OMPI_COMM_WORLD_RANK"), "1"))) {
        usleep(atoi(argv[2]));
        exit(7);
    }
    MPI_Init(&argc, &argv);
    /* MPICH installs a SIGUSR1 handler, so the signal would not terminate the rank. */
    if (is_equal(scenario, "wait") || is_equal(scenario, "compute"))
        signal(SIGUSR1, SIG_DFL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("rank %d is ready\n", rank);
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_equal(scenario, "during-finalize")) {
        if (rank == 1) {
            usleep(atoi(argv[2]));
            exit(7);
        }
        return MPI_Finalize();
    }
    if (rank == 1) {
        if (is_equal(scenario, "segfault"))
            *null_pointer = 1;
        if (is_equal(scenario, "abort"))
            abort();
        if (is_equal(scenario, "mpi-abort"))
            MPI_Abort(MPI_COMM_WORLD, 9);
        if (is_equal(scenario, "exit"))
            exit(7);
        for (volatile unsigned long i = 0; is_equal(scenario, "compute"); i++)
            continue;
    }
    for (int found = 0; is_equal(scenario, "poll") && !found;)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    MPI_Recv(&rank, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
