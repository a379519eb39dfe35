/* Rank 1 waits in MPI_Recv while rank 0 is slow or hangs, as the scenario in argv[1] specifies. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { DELAY_SECONDS = 7 };

static void run_computation(int should_poll)
{
    for (time_t end = time(NULL) + DELAY_SECONDS; time(NULL) < end;) {
        int flag;

        for (volatile int i = 0; i < 1000000; i++)
            continue;
        if (should_poll)
            MPI_Iprobe(1, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    }
}

static void reduce_slowly(void *in, void *out, int *count, MPI_Datatype *type)
{
    (void)in, (void)out, (void)count, (void)type;
    run_computation(0);
}

static void *send_late(void *unused)
{
    sleep(DELAY_SECONDS);
    MPI_Send(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD);
    return unused;
}

static void run_scenario(const char *scenario)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int value = 0, sum = 0, flag = 0;
    pthread_t thread;
    MPI_Op op;

    if (strcmp(scenario, "sleep") == 0)
        sleep(DELAY_SECONDS);
    if (strcmp(scenario, "compute") == 0 || strcmp(scenario, "compute-and-poll") == 0)
        run_computation(strstr(scenario, "poll") != NULL);
    if (strcmp(scenario, "long-call") == 0) {
        MPI_Op_create(reduce_slowly, 1, &op);
        MPI_Reduce_local(&value, &sum, 1, MPI_INT, op);
    }
    if (strcmp(scenario, "thread") == 0) {
        pthread_create(&thread, NULL, send_late, NULL);
        MPI_Recv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        pthread_join(thread, NULL);
    }
    while (strcmp(scenario, "poll-forever") == 0 && !flag)
        MPI_Iprobe(1, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    while (strcmp(scenario, "lock-forever") == 0)
        pthread_mutex_lock(&lock);
    while (strcmp(scenario, "compute-forever") == 0)
        run_computation(0);
}

int main(int argc, char **argv)
{
    int rank, provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        run_scenario(argv[1]);
        MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    return 0;
}
