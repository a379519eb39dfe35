/* Failures whose cause precedes their symptom. The argument names one; rank 1 is the culprit. */
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* In library.c. */
void solve_system(int depth);
void compute_norm(int depth);

static int rank;
static int *volatile guarded_page;

static void abort_job(int number)
{
    fprintf(stderr, "handling signal %d\n", number);
    MPI_Abort(MPI_COMM_WORLD, 9);
}

static void unprotect_page(int number)
{
    mprotect(guarded_page, 4096, PROT_READ | PROT_WRITE);
}

static void wait_for_peers(int number)
{
    puts("started");
    fflush(stdout);
    for (;;)
        pause();
}

__attribute__((noinline)) static void store_value(void (*handler)(int))
{
    signal(SIGSEGV, handler);
    guarded_page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *guarded_page = 1; /* fault */
}

__attribute__((noinline)) static int recurse(volatile int *depth)
{
    volatile int next = *depth + 1;

    return next ? recurse(&next) + next : 0;
}

static void grow_and_die(void)
{
    for (int i = 0; i < 20; i++) {
        char *volatile block = malloc(8 << 20);

        memset(block, 1, 8 << 20);
    }
    raise(SIGKILL); /* kill */
}

static void read_fifo(void)
{
    char byte;

    mkfifo("input.fifo", 0600);
    int fd = open("input.fifo", O_RDWR);
    puts("started");
    fflush(stdout);
    if (read(fd, &byte, 1) < 0) /* read */
        perror("read");
}

static void ignore_error(void)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (MPI_Send(&rank, 1, MPI_INT, 0, -5, MPI_COMM_WORLD) != MPI_SUCCESS) /* error */
        MPI_Abort(MPI_COMM_WORLD, 4);
}

static void leak_communicators(void)
{
    MPI_Comm leaked, freed;

    for (;;) {
        MPI_Comm_dup(MPI_COMM_SELF, &freed);
        MPI_Comm_dup(MPI_COMM_SELF, &leaked); /* communicator leak */
        MPI_Comm_free(&freed);
    }
}

static void leak_requests(void)
{
    for (MPI_Request request;;) {
        MPI_Irecv(&rank, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request); /* request leak */
        MPI_Send(&(int){1}, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    }
}

/* The root's broadcast has a line of its own, which is not an error. */
static void skip_collective(void)
{
    for (int step = 0; step < 2; step++) {
        if (rank == 0)
            MPI_Bcast(&step, 1, MPI_INT, 0, MPI_COMM_WORLD);
        else
            MPI_Bcast(&(int){0}, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    for (int step = 0; step < 4; step++) {
        if (rank != 1 || step != 2)
            solve_system(40); /* solve */
        compute_norm(40);     /* norm */
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char *failure = rank == 1 ? argv[1] : "";

    MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(failure, "stuck_handler") != 0 && strcmp(failure, "blocked_read") != 0)
        puts("started");
    fflush(stdout);
    if (strcmp(failure, "aborting_handler") == 0)
        store_value(abort_job);
    if (strcmp(failure, "stuck_handler") == 0)
        store_value(wait_for_peers);
    if (strcmp(failure, "repaired_fault") == 0) {
        store_value(unprotect_page);
        exit(3); /* exit */
    }
    if (strcmp(failure, "recursion") == 0)
        recurse(&rank);
    if (strcmp(failure, "memory_growth") == 0)
        grow_and_die();
    if (strcmp(failure, "blocked_read") == 0)
        read_fifo();
    if (strcmp(failure, "returned_error") == 0)
        ignore_error();
    if (strcmp(failure, "fatal_error") == 0)
        MPI_Reduce(&rank, &argc, 1, MPI_INT, MPI_OP_NULL, 0, MPI_COMM_SELF);
    if (strcmp(failure, "communicator_leak") == 0)
        leak_communicators();
    if (strcmp(failure, "request_leak") == 0)
        leak_requests();
    if (strcmp(argv[1], "skipped_collective") == 0)
        skip_collective();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
