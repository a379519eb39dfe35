/* A ring of ranks that update a field. Arguments: steps, and sweeps over the field in each. */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELL_COUNT = 1000 };

struct mesh {
    unsigned count;
    float weight;
    double *cells;
};

int rank, completed_steps;
double total, *samples;
int grid[3][4];

__attribute__((noipa)) static double relax(const struct mesh *mesh, int step, int sweep)
{
    double sum = 0;

    for (int i = 0; i < (int)mesh->count; i++) {
        double value = mesh->cells[i] + sweep;

        sum += value * mesh->weight; /* hot loop */
        if (value * mesh->weight < -100 - step)
            printf("%d low %d %d %d\n", rank, step, sweep, i);
    }
    return sum;
}

int main(int argc, char **argv)
{
    struct mesh mesh = {CELL_COUNT, 0.5F, calloc(CELL_COUNT, sizeof(double))};

    int size;

    samples = calloc(300000, sizeof *samples);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < CELL_COUNT; i++)
        mesh.cells[i] = i % 50;
    mesh.cells[700 + rank] = -204.5;
    samples[5] = -2.5, samples[270000] = 9, samples[280000] = samples[299999] = NAN;
    grid[1][2] = 7, grid[2][0] = -1;
    for (int step = 0; step < atoi(argv[1]); step++) {
        double sum = 0, received = 0;

        for (int sweep = 0; sweep < atoi(argv[2]); sweep++)
            sum += relax(&mesh, step, sweep);
        MPI_Sendrecv(&sum, 1, MPI_DOUBLE, (rank + 1) % size, 0, &received, 1,
                     MPI_DOUBLE, /* exchange */
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        sum = received + step + rank;
        MPI_Allreduce(&sum, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        completed_steps++; /* end of the step */
        printf("%d step %d %.17g\n", rank, step, sum);
    }
    return MPI_Finalize();
}
