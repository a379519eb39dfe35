/* One-sided transfers for `mpi origin`, on 2 ranks. Rank 1 never makes rank 0's last collective. */
#include <mpi.h>

static int cells[4], fetched;

int main(int argc, char **argv)
{
    int rank, first = 0, second = 0;
    MPI_Win window;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    cells[0] = 5 + rank; /* read by the get */
    MPI_Win_create(cells, sizeof cells, sizeof *cells, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
        MPI_Get(&fetched, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
        MPI_Win_unlock(1, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    cells[0] = 42;
    first = 7;
    second = 7; /* the last put */
    for (int i = 0; i < 2; i++) {
        MPI_Win_fence(0, window);
        if (rank == 1) {
            MPI_Put(i ? &second : &first, 1, MPI_INT, 0, 1, 1, MPI_INT, window);
            MPI_Accumulate(&first, 1, MPI_INT, 0, 2, 1, MPI_INT, MPI_SUM, window);
        }
    }
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    if (rank == 0)
        MPI_Bcast(&first, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
