/* Values reach rank 0 of 2 through copies and reductions, for `mpi origin` to trace. */
#include <mpi.h>
#include <string.h>

enum { COUNT = 64 };

#define NOT_INLINED __attribute__((noipa))

double field[COUNT], packed[COUNT], received[COUNT], ghost[COUNT], unpacked[2];
double total, maximum;

NOT_INLINED static void pack_odd_cells(void)
{
    for (int i = 0; i < COUNT / 2; i++)
        packed[i] = field[2 * i + 1]; /* the pack loop */
}

NOT_INLINED static void copy_bytes(void *destination, const void *source, size_t size)
{
    memcpy(destination, source, size); /* the memcpy */
}

NOT_INLINED static void reset_cell(int index)
{
    field[index] = 0; /* the same value */
}

NOT_INLINED static void fill_stack(int rank)
{
    volatile double scratch[COUNT];

    for (int i = 0; i < COUNT; i++)
        scratch[i] = rank * 1e300;
}

NOT_INLINED static void reduce_unset_variable(int rank)
{
    double counts[COUNT / 2];

    if (rank == 0)
        counts[3] = 2;
    MPI_Allreduce(&counts[3], &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    char message[64];
    int rank, position = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < COUNT; i++)
        field[i] = (i - 9) * (rank + 0.5); /* the first value */
    field[7] = field[5] / (rank + 2);      /* the computed value */
    reset_cell(9);
    pack_odd_cells();
    MPI_Sendrecv(packed, sizeof packed, MPI_BYTE, 1 - rank, 0, received, sizeof received, MPI_BYTE,
                 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    copy_bytes(ghost, received, sizeof ghost);
    MPI_Pack(&ghost[2], 2, MPI_DOUBLE, message, sizeof message, &position, MPI_COMM_WORLD);
    MPI_Unpack(message, position, &(int){0}, unpacked, 2, MPI_DOUBLE, MPI_COMM_WORLD);
    MPI_Allreduce(&field[7], &maximum, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    fill_stack(rank);
    reduce_unset_variable(rank);
    MPI_Finalize();
    return 0;
}
