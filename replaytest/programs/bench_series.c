/*
 * bench_series PATTERN ITERATIONS BYTES...: runs bench.c, unchanged, once for each three
 * arguments, and starts MPI only once.
 */
#include <mpi.h>

#define main run_benchmark
#define MPI_Init(argc, argv) (void)0
#define MPI_Finalize() (void)0
#include "bench.c" // NOLINT(bugprone-suspicious-include)
#undef main
#undef MPI_Init
#undef MPI_Finalize

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int i = 0; i + 3 < argc; i += 3) {
        if (run_benchmark(4, argv + i) != 0)
            return 2;
        free(pool);
        free(receive_buffer);
        free(cells);
    }
    return MPI_Finalize();
}
