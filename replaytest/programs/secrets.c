/* Prints and sends the variable argv[1], reads /proc/self/environ, and branches on BRANCH_KEY. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char environment[1 << 20];

static void handle_signal(int number)
{
    (void)number;
}

int main(int argc, char **argv)
{
    const char *branch_key = getenv("BRANCH_KEY");
    FILE *file = fopen("/proc/self/environ", "r");
    char value[64] = "";
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fread(environment, 1, sizeof environment, file);
    signal(SIGUSR1, handle_signal);
    if (rank == 0)
        strcpy(value, getenv(argv[1]));
    raise(SIGUSR1); /* the signal frame has the vector registers that strcpy used */
    MPI_Bcast(value, sizeof value, MPI_CHAR, 0, MPI_COMM_WORLD);
    printf("rank %d has %s\n", rank, value);
    if (branch_key)
        puts(*branch_key == 'a' ? "first" : "other");
    MPI_Finalize();
    return 0;
}
