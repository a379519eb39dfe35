/*
 * Ranks pass messages round a ring. Each message depends on the sender's pid and on all that it has
 * received, so a rank prints its recorded hash only if every byte is regenerated.
 *
 * usage: exchange STEPS BYTES [SCENARIO]. In some scenarios, rank 0 acts at half of the steps.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/fs.h>
#include <mpi.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static volatile uint64_t signal_count, spin_count;
static const char *scenario;

static void count_signal(int number)
{
    signal_count += number;
}

static int is_scenario(const char *name)
{
    return strcmp(scenario, name) == 0;
}

/* Returns a value that replay does not reproduce, or 0. */
static uint64_t run_unsafe_action(const char *program)
{
    int block_size = 0;

    if (is_scenario("hidden-ioctl"))
        syscall(SYS_ioctl, open(program, O_RDONLY), FIGETBSZ, &block_size);
    if (is_scenario("shared")) {
        int fd = memfd_create("table", 0);

        if (ftruncate(fd, 4096) || mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fd, 0) == MAP_FAILED)
            abort();
    }
    return block_size;
}

static void finish_step(int step, uint64_t hash)
{
    __asm__ volatile("" : : "r"(step), "r"(hash));
}

int main(int argc, char **argv)
{
    int step_count = atoi(argv[1]), word_count = atoi(argv[2]) / 8, rank, size;
    uint64_t *sent = calloc(word_count, 8), *received = calloc(word_count, 8);
    uint64_t hash = getpid(), offset = 0;

    scenario = argc > 3 ? argv[3] : "";
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (is_scenario("signals")) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART},
                  NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    }
    for (int step = 0; step < step_count; step++) {
        if (step == step_count / 2 && rank == 0)
            offset = run_unsafe_action(argv[0]);
        hash += signal_count;
        for (int i = 0; i < word_count; i++)
            sent[i] = hash * (2 * i + 1);
        /* Added to one word only, so that no register holds it at a system call. */
        sent[word_count / 2] += offset;
        MPI_Sendrecv(sent, word_count, MPI_UINT64_T, (rank + 1) % size, 0, received, word_count,
                     MPI_UINT64_T, (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < word_count; i++)
            hash = hash + (hash >> 7) + received[i];
        finish_step(step, hash);
        if (step % 16 == 15)
            printf("rank %d step %d hash %016lx\n", rank, step, hash);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);

    /* Rank 0 makes no system call after this send, so its replay may end before it. */
    if (rank == 0) {
        MPI_Send(&hash, 1, MPI_UINT64_T, 1, 1, MPI_COMM_WORLD);
        while (is_scenario("hang") || is_scenario("crash"))
            spin_count++;
    } else if (rank == 1) {
        MPI_Recv(&hash, 1, MPI_UINT64_T, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        printf("last message %016lx\n", hash);
        if (is_scenario("crash"))
            raise(SIGSEGV);
    }
    MPI_Finalize();
    return 0;
}
