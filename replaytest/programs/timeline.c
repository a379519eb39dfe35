/* "threads": two threads send with one tag. "cycle": each rank waits for the next. */
#include <mpi.h>
#include <pthread.h>
#include <string.h>

static pthread_barrier_t barrier;

static void *send_concurrently(void *unused)
{
    int value = 1;

    pthread_barrier_wait(&barrier);
    MPI_Ssend(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    pthread_barrier_wait(&barrier);
    return unused;
}

int main(int argc, char **argv)
{
    int rank, size, value;
    pthread_t threads[2];

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &value);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    pthread_barrier_init(&barrier, NULL, 2);
    if (strcmp(argv[1], "cycle") == 0)
        MPI_Recv(&value, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 2; i++) {
        if (rank == 0)
            pthread_create(&threads[i], NULL, send_concurrently, NULL);
        else
            MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int i = 0; rank == 0 && i < 2; i++)
        pthread_join(threads[i], NULL);
    MPI_Finalize();
}
