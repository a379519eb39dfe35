/* Computes for a long time with no system call, while another thread wakes every 20 ms. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *wake_periodically(void *unused)
{
    for (;;)
        usleep(20000);
    return unused;
}

int main(int argc, char **argv)
{
    unsigned long value = 1;
    pthread_t thread;

    MPI_Init(&argc, &argv);
    pthread_create(&thread, NULL, wake_periodically, NULL);
    for (int phase = 0; phase < 3; phase++) {
        usleep(1000);
        for (long i = 0; i < 100000000; i++)
            value = value * 6364136223846793005 + 1;
    }
    printf("%lu\n", value);
    return MPI_Finalize();
}
