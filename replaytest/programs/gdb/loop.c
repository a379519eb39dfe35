/* One rank that makes many calls from one line, polls, then makes SYSCALL_COUNT system calls. */
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

#ifndef ROUNDS
#define ROUNDS 10
#endif
#ifndef SYSCALL_COUNT
#define SYSCALL_COUNT 0
#endif

enum { EMPTY_POLLS = 1000 };

static volatile int round_number, polls;

int main(int argc, char **argv)
{
    MPI_Request request;
    int found = 0;

    MPI_Init(&argc, &argv);
    for (round_number = 1; round_number <= ROUNDS; round_number++)
        MPI_Barrier(MPI_COMM_SELF);
    for (;; polls++) {
        if (polls == EMPTY_POLLS)
            MPI_Isend(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
        MPI_Iprobe(0, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
        if (found)
            break;
    }
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    puts("busy");
    fflush(stdout);
    for (int remaining = SYSCALL_COUNT; remaining > 0; remaining--)
        getsid(0);
    MPI_Finalize();
    return 0;
}
