/*
 * Usage: sources MODE [STEPS [SWEEPS]]. Halfway through, the last rank gets a non-finite value in
 * the way that MODE names. In each mode, a NaN that is never used comes first.
 */
#include <fcntl.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CELL_COUNT = 1024, FAULTY_CELL = 517 };

static double cells[CELL_COUNT], weights[CELL_COUNT], scaled[CELL_COUNT];
static volatile double zero, discarded;
static const char *mode;

#define is_mode(name) (strcmp(mode, name) == 0)
#define NOT_INLINED __attribute__((noipa))

NOT_INLINED static double divide_numbers(double dividend, double divisor)
{
    return dividend / divisor; /* the scalar division */
}

NOT_INLINED static void scale_cells(void)
{
    for (int i = 0; i < CELL_COUNT; i++)
        scaled[i] = cells[i] / weights[i]; /* the vector division */
}

NOT_INLINED static double sum_cells(void)
{
    double sum = 0;

    for (int i = 0; i < CELL_COUNT; i++)
        sum += scaled[i] * 0.5 - scaled[i]; /* the subtraction */
    return sum;
}

NOT_INLINED static void copy_from_heap(void)
{
    volatile double *old = malloc(8 * sizeof *old);

    old[5] = discarded;
    free((void *)old);
    volatile double *reused = malloc(8 * sizeof *reused); /* the allocation */

    cells[FAULTY_CELL] = reused[5]; /* the copy from the heap */
}

static void inject_fault(void)
{
    if (is_mode("vector"))
        cells[FAULTY_CELL] = weights[FAULTY_CELL] = 0;
    else if (is_mode("infinity"))
        weights[FAULTY_CELL] = 0;
    else if (is_mode("constant"))
        cells[FAULTY_CELL] = NAN; /* the constant */
    else if (is_mode("heap"))
        copy_from_heap();
    else if (is_mode("file") && read(open("input", O_RDONLY), &cells[FAULTY_CELL], 8) != 8)
        abort();
    else if (is_mode("text"))
        cells[FAULTY_CELL] = strtod("nan", NULL);
    else if (is_mode("print"))
        printf("%d %g %g\n", 1, 2.0, log(zero - 3)); /* the printed logarithm */
    else if (is_mode("abort") && isnan(divide_numbers(zero, zero)))
        abort();
}

int main(int argc, char **argv)
{
    int rank, size, step_count = argc > 2 ? atoi(argv[2]) : 6;
    int sweep_count = argc > 3 ? atoi(argv[3]) : 1;

    mode = argv[1];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    discarded = zero / zero;
    for (int i = 0; i < CELL_COUNT; i++)
        cells[i] = weights[i] = i + 1;
    for (int step = 0; step < step_count; step++) {
        double limit = INFINITY, total;

        if (step == step_count / 2 && rank == size - 1)
            inject_fault();
        for (int sweep = 0; sweep < sweep_count; sweep++)
            scale_cells();
        double sum = sum_cells();

        MPI_Allreduce(&sum, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); /* the sum */
        if (!step && is_mode("none"))
            MPI_Allreduce(MPI_IN_PLACE, &limit, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
