/* When preloaded, makes any MPI report $TEST_MPI_VERSION, or an unknown library. */
#include <stdio.h>
#include <stdlib.h>

int PMPI_Get_library_version(char *version, int *length);

int PMPI_Get_library_version(char *version, int *length)
{
    const char *text = getenv("TEST_MPI_VERSION");

    *length = sprintf(version, "%s", text ? text : "Quince MPI 0.3");
    return 0;
}
