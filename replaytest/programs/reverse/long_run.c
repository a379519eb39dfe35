/* For bench_reverse.py. Arguments: the seconds to run for, and the heap's size in MiB. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { STEP_CELLS = 1 << 20, HOT_ITERATIONS = 1000000, MILESTONE_STEPS = 500 };

static volatile long milestone, sum;

__attribute__((noinline)) static void update_cells(double *cells)
{
    for (int i = 1; i < STEP_CELLS; i++)
        cells[i] = 0.5 * cells[i] + 0.25 * cells[i - 1] + 1;
}

__attribute__((noinline)) static void add_numbers(void)
{
    for (long i = 0; i < HOT_ITERATIONS; i++)
        sum += i; /* hot loop */
}

int main(int argc, char **argv)
{
    size_t size = (size_t)atol(argv[2]) << 20, block_count = size / sizeof(double) / STEP_CELLS;
    double *heap = memset(malloc(size), 1, size), elapsed = 0, received;
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double start = MPI_Wtime();
    for (long step = 0; elapsed < atof(argv[1]); step++) {
        update_cells(heap + step % block_count * STEP_CELLS);
        if (elapsed < 0.9 * atof(argv[1]) && step % MILESTONE_STEPS == 0)
            milestone = step + 1;
        elapsed = MPI_Wtime() - start;
        MPI_Bcast(&elapsed, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    }
    add_numbers();
    MPI_Sendrecv(heap, 1, MPI_DOUBLE, !rank, 0, &received, 1, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    sum += rank;
    MPI_Finalize(); /* end of the run */
    return 0;
}
