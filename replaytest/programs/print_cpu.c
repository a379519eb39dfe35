/* Prints the number of its CPU. With the argument "wait", it then waits to be killed. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    printf("cpu %d\n", sched_getcpu());
    fflush(stdout);
    if (argc > 1)
        pause();
    return MPI_Finalize();
}
