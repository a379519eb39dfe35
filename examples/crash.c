/* Rank 0 crashes while it fills a histogram, but the bug is in rank 2, which sent a bad bin. */
#include <mpi.h>
#include <stdio.h>

enum { SAMPLES = 8, BINS = 10 };

static long histogram[BINS];

static int bin_of(int rank, int sample)
{
    int divisor = rank * sample - 10;
    double reading = 0.5 + 0.4 / divisor; /* the bug: rank 2's sample 5 divides by zero */

    return (int)(reading * BINS);
}

static void tally(const int *bins)
{
    for (int i = 0; i < SAMPLES; i++)
        histogram[bins[i]]++;
}

int main(int argc, char **argv)
{
    int rank, size, bins[SAMPLES];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) {
        for (int worker = 1; worker < size; worker++) {
            MPI_Recv(bins, SAMPLES, MPI_INT, worker, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            tally(bins);
            printf("counted the samples of rank %d\n", worker);
            fflush(stdout);
        }
    } else {
        for (int i = 0; i < SAMPLES; i++)
            bins[i] = bin_of(rank, i);
        MPI_Send(bins, SAMPLES, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
