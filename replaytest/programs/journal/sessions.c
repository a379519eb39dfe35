/* Two ranks exchange a message in a second session, after the first is finalized. */
#include <mpi.h>

int main(void)
{
    MPI_Session first, second;
    MPI_Group group;
    MPI_Comm comm;
    int rank, value = 0;

    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &first);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &second);
    MPI_Session_finalize(&first);
    MPI_Group_from_session_pset(second, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "pair", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, 1 - rank, 0, MPI_ANY_SOURCE, 0, comm,
                         MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    return MPI_Session_finalize(&second);
}
