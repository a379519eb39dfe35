/*
 * A relaxation on a ring of ranks. Arguments: the number of steps, the cells of all ranks, and a
 * variation, which the last rank applies two steps before the end.
 */
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct header {
    char version;
    long double scale;
    MPI_Aint address;
};

static int rank, size;

/* The padding and the address differ between the variations. */
static void exchange_header(const char *variation)
{
    struct header header;
    MPI_Datatype type;

    memset(&header, *variation, sizeof header);
    header.version = 1;
    header.scale = 0.5;
    header.address = (MPI_Aint)malloc(1000) + *variation;
    MPI_Type_create_struct(
        3, (int[]){1, 1, 1},
        (MPI_Aint[]){0, offsetof(struct header, scale), offsetof(struct header, address)},
        (MPI_Datatype[]){MPI_CHAR, MPI_LONG_DOUBLE, MPI_AINT}, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv_replace(&header, 1, type, (rank + 1) % size, 0, (rank + size - 1) % size, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void vary_run(const char *variation, double *cell)
{
    if (!strcmp(variation, "bit"))
        *(uint64_t *)cell ^= 1; /* flips a bit */
    if (!strcmp(variation, "large"))
        *cell += 1;
    if (!strcmp(variation, "extra"))
        MPI_Barrier(MPI_COMM_SELF); /* the extra call */
    if (!strcmp(variation, "exit"))
        _exit(3);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int step_count = atoi(argv[1]), count = atoi(argv[2]) / size;
    double *cells = calloc(count + 2, sizeof *cells), maximum;

    exchange_header(argv[3]);
    for (int i = 0; i < count; i++)
        cells[i + 2] = (rank * count + i) * 0.37 + 1;
    for (int step = 0; step < step_count; step++) {
        if (rank == size - 1 && step == step_count - 2)
            vary_run(argv[3], &cells[count + 1]);
        MPI_Sendrecv(&cells[count], 2, MPI_DOUBLE, (rank + 1) % size, 1, cells, 2, MPI_DOUBLE,
                     (rank + size - 1) % size, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        maximum = 0;
        for (int i = count + 1; i >= 2; i--) {
            cells[i] = 0.5 * (cells[i] + cells[i - 1]);
            maximum = cells[i] > maximum ? cells[i] : maximum;
        }
        MPI_Allreduce(MPI_IN_PLACE, &maximum, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
