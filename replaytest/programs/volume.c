/*
 * Produces much output, or reads much input.
 *
 *   volume print COUNT         prints and flushes COUNT lines
 *   volume mix COUNT [crash]   also uses write and stderr, and redirects stdout for a tenth of them
 *   volume interrupt COUNT     as print, with a signal every 3 ms
 *   volume read FILE           prints a hash of FILE
 */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

static int rank;

static void print_step(int step)
{
    printf("rank %d step %d residual %.12e\n", rank, step, 1.0 / (step + 1));
    fflush(stdout);
}

static void write_step(int fd, int step)
{
    char line[64];

    if (write(fd, line, sprintf(line, "rank %d wrote %d to %d\n", rank, step, fd)) < 0)
        abort();
}

static void mix_output(int count)
{
    int original_fd = dup(STDOUT_FILENO);

    for (int step = 0; step < count; step++) {
        if (step == count / 2 && !freopen("redirected", "w", stdout))
            abort();
        if (step == count / 2 + count / 10)
            dup2(original_fd, STDOUT_FILENO);
        print_step(step);
        if (step % 100 == 99)
            write_step(step % 200 == 99 ? STDOUT_FILENO : STDERR_FILENO, step);
        if (step % 500 == 0)
            MPI_Barrier(MPI_COMM_WORLD);
    }
}

static void print_steps(int count)
{
    for (int step = 0; step < count; step++)
        print_step(step);
}

static volatile int signal_count;

static void count_signal(int number)
{
    signal_count += number == SIGALRM;
}

static void print_under_signals(int count)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART},
              NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    print_steps(count);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("%d signals\n", signal_count);
}

static void hash_file(const char *path)
{
    static uint64_t words[1 << 18];
    uint64_t hash = 0;
    int fd = open(path, O_RDONLY);

    for (ssize_t size; (size = read(fd, words, sizeof words)) > 0;)
        for (size_t i = 0; i < size / sizeof *words; i++)
            hash = hash * 31 + words[i];
    printf("hash %016lx\n", hash);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (strcmp(argv[1], "read") == 0)
        hash_file(argv[2]);
    if (strcmp(argv[1], "mix") == 0)
        mix_output(atoi(argv[2]));
    if (strcmp(argv[1], "print") == 0)
        print_steps(atoi(argv[2]));
    if (strcmp(argv[1], "interrupt") == 0)
        print_under_signals(atoi(argv[2]));
    if (argc > 3)
        raise(SIGSEGV);
    return MPI_Finalize();
}
