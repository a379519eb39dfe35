// Rank 1 throws. The argument says what happens next: abort, uncaught, or recovered.
#include <mpi.h>
#include <stdexcept>
#include <string>

namespace mesh
{
template <typename Index> __attribute__((noinline)) Index check_cell(Index cell)
{
    if (cell == 1)
        throw std::out_of_range("no such cell"); /* throw */
    return cell;
}
} // namespace mesh

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::string mode = argv[1];
    if (mode == "uncaught")
        mesh::check_cell(rank);
    try {
        mesh::check_cell(rank);
    } catch (const std::exception &) {
        if (mode == "abort")
            MPI_Abort(MPI_COMM_WORLD, 2);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Abort(MPI_COMM_WORLD, 3);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
