// A hot loop in a member function, over a std::vector that has one NaN in the last sweep.
#include <array>
#include <cmath>
#include <complex>
#include <mpi.h>
#include <vector>

struct Base {
    std::vector<float> cells = std::vector<float>(100000, 1.5F);
};

struct Solver : Base {
    double total = 0;

    void add_cells(const int &sweep)
    {
        for (size_t i = 0; i < cells.size(); i++)
            total += cells[i]; // hot loop
    }
};

int main(int argc, char **argv)
{
    Solver solver;
    std::array<std::complex<double>, 2> waves = {{{3, 4}, {0, 1}}};
    std::vector<std::vector<int>> rows(2, std::vector<int>(3));

    MPI_Init(&argc, &argv);
    for (int sweep = 0; sweep < 10; sweep++) {
        solver.cells[4321] = sweep == 9 ? NAN : 0;
        solver.add_cells(sweep);
    }
    return MPI_Finalize() + static_cast<int>(waves[1].real()); // end of the run
}
