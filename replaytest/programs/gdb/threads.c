/* Two threads that alternately call MPI from one source line, each call with a distinct tag. */
#include <mpi.h>
#include <pthread.h>

enum { THREAD_COUNT = 2, ROUNDS = 3 };

static pthread_barrier_t barrier;

static void *exchange_messages(void *first_tag)
{
    for (int tag = *(int *)first_tag; tag < THREAD_COUNT * ROUNDS; tag += THREAD_COUNT) {
        MPI_Sendrecv_replace(NULL, 0, MPI_INT, 0, tag, 0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    pthread_barrier_init(&barrier, NULL, THREAD_COUNT);
    pthread_create(&thread, NULL, exchange_messages, &(int){1});
    exchange_messages(&(int){0});
    pthread_join(thread, NULL);
    MPI_Finalize();
    return 0;
}
