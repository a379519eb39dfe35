/* A library without line tables, which calls MPI from `depth` nested frames. */
#include <mpi.h>

static int descend(int depth)
{
    return depth ? descend(depth - 1) + 1 : MPI_Barrier(MPI_COMM_WORLD) + 1;
}

void solve_system(int depth)
{
    descend(depth);
}

void compute_norm(int depth)
{
    descend(depth);
}
