/* A preloaded PMPI tool, which prints the number of calls that it intercepted. */
#include <mpi.h>
#include <stdio.h>

static int init_count, allreduce_count;

int MPI_Init(int *argc, char ***argv)
{
    init_count++;
    return PMPI_Init(argc, argv);
}

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
    allreduce_count++;
    return PMPI_Allreduce(in, out, count, type, op, comm);
}

int MPI_Finalize(void)
{
    printf("tracer: %d MPI_Init, %d MPI_Allreduce\n", init_count, allreduce_count);
    return PMPI_Finalize();
}
