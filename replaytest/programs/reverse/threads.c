/* Three threads take turns to call work(). */
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>

#include "work.h"

enum { THREAD_COUNT = 3, ROUND_COUNT = 2 };

static sem_t turns[THREAD_COUNT];

static void *run_thread(void *turn)
{
    int index = (int)((sem_t *)turn - turns);

    for (int round = 0; round < ROUND_COUNT; round++) {
        sem_wait(turn);
        work(1 + index + round * THREAD_COUNT);
        sem_post(&turns[(index + 1) % THREAD_COUNT]);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[THREAD_COUNT];
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    for (int i = 0; i < THREAD_COUNT; i++)
        sem_init(&turns[i], 0, i == 0);
    for (int i = 1; i < THREAD_COUNT; i++)
        pthread_create(&threads[i], NULL, run_thread, &turns[i]);
    run_thread(&turns[0]);
    for (int i = 1; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    MPI_Finalize();
    return 0;
}
