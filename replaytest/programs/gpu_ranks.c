/* gpu_ranks FIRST: the ranks from FIRST on need a GPU of mock_gpu.c, and fail without one. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int count_gpus(void);
int is_mpi_gpu_aware(void);

int main(int argc, char **argv)
{
    int rank, total;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int needs_gpu = rank >= atoi(argv[1]), count = needs_gpu ? count_gpus() : 0;

    MPI_Allreduce(&count, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d: %d of %d GPUs, GPU-aware %d\n", rank, count, total, is_mpi_gpu_aware());
    MPI_Finalize();
    return needs_gpu && !count;
}
