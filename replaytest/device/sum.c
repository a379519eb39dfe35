/* Prints the exact bits of an MPI_Allreduce whose result depends on the order of its additions. */
#include <mpi.h>
#include <stdio.h>

enum { COUNT = 16 };

int main(int argc, char **argv)
{
    double terms[COUNT], sums[COUNT];
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < COUNT; i++) {
        double magnitude = (double)(1L << (rank * 7 + i * 3) % 40);
        terms[i] = (rank % 2 ? -magnitude : magnitude) / (3 + rank + i);
    }
    MPI_Allreduce(terms, sums, COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < COUNT && rank == 0; i++)
        printf("%a\n", sums[i]);
    MPI_Finalize();
    return 0;
}
