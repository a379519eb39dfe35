// Adds up the ranks, with MPI started by a static object before main.
#include <mpi.h>

#include <cstdio>

static struct World {
    int rank = 0;

    World()
    {
        MPI_Init(nullptr, nullptr);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    }
    ~World()
    {
        MPI_Finalize();
    }
} world;

int main()
{
    int total = 0;

    MPI_Allreduce(&world.rank, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    std::printf("rank %d has the sum %d at %f\n", world.rank, total, MPI_Wtime());
}
