/* A PMPI tool that prints a line for each MPI_Send. */
#include <mpi.h>
#include <stdio.h>

int MPI_Send(const void *buffer, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm)
{
    puts("the tool intercepted a send");
    fflush(stdout);
    return PMPI_Send(buffer, count, type, to, tag, comm);
}
