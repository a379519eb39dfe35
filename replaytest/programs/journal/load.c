/*
 * load cost DEPTH: prints the nanoseconds that the interposer adds to a call which moves no data,
 * from DEPTH nested frames.
 * load CALLS: makes CALLS calls in total around a ring, and then deadlocks.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCH_SIZE = 128, TIMED_CALLS = 200000, TRIALS = 7 };

/* Includes the kernel time spent on page faults in the journal. */
static double get_cpu_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double measure_min_call_time(__typeof__(MPI_Send) *send, __typeof__(MPI_Recv) *receive)
{
    double best = 1e9;
    int value = 0;

    for (int trial = 0; trial < TRIALS; trial++) {
        double start = get_cpu_seconds();

        for (int i = 0; i < TIMED_CALLS; i += 2) {
            send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
            receive(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        double nanoseconds = (get_cpu_seconds() - start) / TIMED_CALLS * 1e9;
        best = nanoseconds < best ? nanoseconds : best;
    }
    return best;
}

static void print_overhead(void)
{
    Dl_info unwrapped;

    dladdr(dlsym(RTLD_DEFAULT, "PMPI_Get_version"), &unwrapped);
    void *library = dlopen(unwrapped.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    double direct_time =
        measure_min_call_time(dlsym(library, "PMPI_Send"), dlsym(library, "PMPI_Recv"));
    printf("%f %f\n", direct_time, measure_min_call_time(MPI_Send, MPI_Recv));
}

__attribute__((noinline)) static void print_overhead_at_depth(volatile long depth)
{
    if (depth)
        print_overhead_at_depth(depth - 1);
    else
        print_overhead();
    depth = 0; /* prevents a tail call */
}

static void run_ring(long calls)
{
    int rank, size, in[BATCH_SIZE], out[BATCH_SIZE] = {0};
    MPI_Request requests[2 * BATCH_SIZE];

    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int right = (rank + 1) % size, left = (rank + size - 1) % size;
    for (long call_count = 0; call_count < calls / size; call_count += 2 * BATCH_SIZE + 1) {
        for (int i = 0; i < BATCH_SIZE; i++)
            MPI_Irecv(&in[i], 1, MPI_INT, left, i % 4 ? i : MPI_ANY_TAG, MPI_COMM_WORLD,
                      &requests[i]);
        for (int i = 0; i < BATCH_SIZE; i++)
            MPI_Isend(&out[i], 1, MPI_INT, right, i, MPI_COMM_WORLD, &requests[BATCH_SIZE + i]);
        MPI_Waitall(2 * BATCH_SIZE, requests, MPI_STATUSES_IGNORE);
    }
    puts("started to wait");
    fflush(stdout);
    MPI_Recv(in, 1, MPI_INT, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (strcmp(argv[1], "cost") == 0)
        print_overhead_at_depth(argc > 2 ? strtol(argv[2], NULL, 10) : 0);
    else
        run_ring(strtol(argv[1], NULL, 10));
    MPI_Finalize();
    return 0;
}
