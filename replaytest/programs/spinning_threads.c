/* Two threads that only preemption can interleave: one computes, then both spin on a counter. */
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { INCREMENT_COUNT = 6 };

static atomic_int counter;

static void increment_alternately(int first_value)
{
    for (int expected = first_value; expected < INCREMENT_COUNT; expected += 2) {
        while (counter != expected)
            continue;
        counter++;
    }
}

static void *run_second_thread(void *unused)
{
    usleep(10000);
    increment_alternately(1);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    double sum = 0;

    MPI_Init(&argc, &argv);
    pthread_create(&thread, NULL, run_second_thread, NULL);
    usleep(1000);
    for (int i = 0; i < 50000000; i++)
        sum += drand48();
    increment_alternately(0);
    pthread_join(thread, NULL);
    printf("%d increments, and the sum is %f\n", counter, sum);
    return MPI_Finalize();
}
