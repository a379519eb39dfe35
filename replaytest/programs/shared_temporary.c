/* Two threads pass values through a variable that should be private, and report corrupted ones. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    volatile long temporary, corrupted_count = 0;
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
#pragma omp parallel for num_threads(2)
    for (long i = 0; i < 400000000; i++) {
        if (corrupted_count >= 3)
            continue;
        temporary = i;
        if (temporary + temporary + temporary != 3 * i) {
            printf("corrupted in iteration %ld\n", i);
            corrupted_count++;
        }
    }
    MPI_Finalize();
}
