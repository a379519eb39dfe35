/* Diffusion on a ring of cells. One rank takes the square root of a negative number. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { CELL_COUNT = 8, STEP_COUNT = 40 };

static double cells[CELL_COUNT + 2], next_cells[CELL_COUNT + 2]; /* with a ghost at each end */

static double compute_source(int rank, int step)
{
    double fuel = rank == 1 ? 20.5 - step : 100;

    return sqrt(fuel);
}

static void exchange_ghosts(int left, int right)
{
    MPI_Sendrecv(&cells[1], 1, MPI_DOUBLE, left, 0, &cells[CELL_COUNT + 1], 1, MPI_DOUBLE, right, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&cells[CELL_COUNT], 1, MPI_DOUBLE, right, 1, &cells[0], 1, MPI_DOUBLE, left, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < STEP_COUNT; step++) {
        cells[2] += compute_source(rank, step);
        for (int i = 1; i <= CELL_COUNT; i++)
            next_cells[i] = (cells[i - 1] + cells[i] + cells[i + 1]) / 3;
        memcpy(cells, next_cells, sizeof cells);
        exchange_ghosts((rank + size - 1) % size, (rank + 1) % size);
    }
    if (rank == 0)
        printf("temperature: %g\n", cells[1]);
    MPI_Finalize();
    return 0;
}
