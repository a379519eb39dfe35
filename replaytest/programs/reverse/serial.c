/* Calls work() between MPI calls and system calls. */
#include <mpi.h>
#include <unistd.h>

#include "work.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int seed = 1; seed <= 4; seed++) {
        work(seed);
        MPI_Barrier(MPI_COMM_WORLD);
        if (seed == 2)
            getsid(0);
    }
    MPI_Finalize();
    return 0;
}
