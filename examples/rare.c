/*
 * A race that rarely fails. Rank 0 receives the workers' results in arrival order, and assumes
 * that the small block always finishes before the large one. Run it on 3 ranks.
 */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

enum { STEPS = 4, SMALL_BLOCK = 1, LARGE_BLOCK = 40 };

static void collect_results(int step)
{
    int small, large;

    MPI_Recv(&small, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(&large, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("step %d: blocks of %d and %d rows\n", step, small, large);
    fflush(stdout);
    assert(small < large);
}

static void process_block(int rows)
{
    usleep(rows * 1000); /* simulates reading the rows */
    MPI_Send(&rows, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < STEPS; step++) {
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 0)
            collect_results(step);
        else if (rank <= 2)
            process_block(rank == 1 ? SMALL_BLOCK : LARGE_BLOCK);
    }
    MPI_Finalize();
    return 0;
}
