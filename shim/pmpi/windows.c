/* Rejects multi-rank shared windows, for which MPICH 4.0 would return invalid pointers. */
#include <pthread.h>

#include "common/message.h"
#include "shim/pmpi/pmpi.h"
#include "shim/shim.h"

static const char reason[] =
    "MPI_Win_allocate_shared cannot span ranks under rrmpi, since rr cannot replay shared memory. "
    "Use the communicator from MPI_Comm_split_type(MPI_COMM_TYPE_SHARED).";

static int error_code;

static void register_error(void)
{
    int error_class;

    NEXT(PMPI_Add_error_class)(&error_class);
    NEXT(PMPI_Add_error_code)(error_class, &error_code);
    NEXT(PMPI_Add_error_string)(error_code, reason);
}

int pmpi_allocate_shared(struct pmpi_call *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    mpi_word comm = call->arguments[3];
    int size = 1, rank = 0;

    NEXT(PMPI_Comm_size)(comm, &size);
    if (size == 1)
        return pmpi_forward(call);
    shim_report_difference(DIFFERENCE_NODE_LAYOUT);
    pthread_once(&once, register_error);
    /* Not every library's fatal error handler prints the text of an added code. */
    NEXT(PMPI_Comm_rank)(comm, &rank);
    if (rank == 0)
        print_message("%s", reason);
    NEXT(PMPI_Comm_call_errhandler)(comm, error_code);
    return error_code;
}
