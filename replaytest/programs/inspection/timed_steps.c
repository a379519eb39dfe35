/* 1,000 steps with 10 million cell updates in all, padded to the seconds in the first argument. */
#include <mpi.h>
#include <stdlib.h>
#include <time.h>

enum { STEP_COUNT = 1000, CELL_COUNT = 10000, CALIBRATION_ITERATIONS = 10000000 };

double cells[CELL_COUNT], total;

__attribute__((noipa)) static double iterate_map(double value, long iteration_count)
{
    while (iteration_count-- > 0)
        value = 3.7 * value * (1 - value);
    return value;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    clock_t start = clock();
    double value = iterate_map(0.3, CALIBRATION_ITERATIONS);
    double iterations_per_second =
        1.0 * CALIBRATION_ITERATIONS * CLOCKS_PER_SEC / (clock() - start);

    for (int step = 0; step < STEP_COUNT; step++) {
        for (int i = 0; i < CELL_COUNT; i++)
            cells[i] = value = iterate_map(value, 1); /* hot loop */
        value = iterate_map(value, iterations_per_second * atof(argv[1]) / STEP_COUNT);
        MPI_Allreduce(&value, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* end of the step */
    }
    return MPI_Finalize();
}
