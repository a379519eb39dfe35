/* Workloads for jobs that are killed, signalled or limited. argv[1] selects one. */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int rank, size;
static char buffer[3 << 20];
static volatile sig_atomic_t signal_counts[NSIG];
static int *volatile null_pointer;

static void *run_thread(void *argument)
{
    usleep(1000);
    return argument;
}

/* Produces every kind of event, and enough data to wrap rr's ring buffers. */
static void run_mixed_workload(void)
{
    int zero_fd = open("/dev/zero", O_RDONLY);

    for (int step = 0;; step++) {
        pthread_t thread;

        MPI_Sendrecv_replace(buffer, 1 << step % 18, MPI_BYTE, (rank + 1) % size, 0,
                             (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (read(zero_fd, buffer, step % 16 == 7 ? sizeof buffer : 100) < 0)
            abort();
        if (step % 8 == 3 && pthread_create(&thread, NULL, run_thread, NULL) == 0)
            pthread_join(thread, NULL);
        if (step % 32 == 5 && system("true") != 0)
            abort();
        raise(SIGUSR2);
        dprintf(STDOUT_FILENO, "rank %d step %d\n", rank, step);
    }
}

/* These calls stay in rr's system call buffer. */
__attribute__((noinline)) static void write_marker(int fd, void *page, int index)
{
    mprotect(page, 4096, index % 2 ? PROT_READ : PROT_NONE);
    if (write(fd, "x", 1) != 1)
        abort();
}

static void write_then_compute(void)
{
    void *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int fd = open("markers", O_WRONLY | O_CREAT, 0600);

    for (int index = 1; index <= 50; index++)
        write_marker(fd, page, index);
    for (volatile unsigned long i = 0;; i++)
        continue;
}

static void count_signal(int number)
{
    signal_counts[number]++;
}

static void count_signals_until_released(void)
{
    while (access("release", F_OK) != 0)
        usleep(20000);
    dprintf(STDOUT_FILENO, "USR1 %d USR2 %d XCPU %d TERM %d\n", signal_counts[SIGUSR1],
            signal_counts[SIGUSR2], signal_counts[SIGXCPU], signal_counts[SIGTERM]);
}

static void fail_rank_one(const char *scenario)
{
    if (rank == 1 && strcmp(scenario, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 9);
    if (rank == 1 && strcmp(scenario, "crash") == 0)
        *null_pointer = 1;
    MPI_Recv(buffer, 1, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    const char *scenario = argv[1];

    if (argc > 2 && strcmp(argv[2], "announce") == 0)
        dprintf(STDOUT_FILENO, "started\n");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int *number = (int[]){SIGUSR1, SIGUSR2, SIGXCPU, 0}; *number; number++)
        signal(*number, count_signal);
    if (strcmp(scenario, "signals") == 0)
        signal(SIGTERM, count_signal);
    dprintf(STDOUT_FILENO, "rank %d is ready\n", rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(scenario, "mixed") == 0)
        run_mixed_workload();
    else if (strcmp(scenario, "compute") == 0)
        write_then_compute();
    else if (strcmp(scenario, "signals") == 0)
        count_signals_until_released();
    else if (strcmp(scenario, "system") == 0)
        return system(argv[2]) || MPI_Finalize();
    else
        fail_rank_one(scenario);
    return MPI_Finalize();
}
