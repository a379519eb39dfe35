/* Debugging targets: a loop, a callable function, a thread-local and a string instruction. */
#include <mpi.h>
#include <stdio.h>

enum { ROUNDS = 3, BLOCK = 4096 };

static long total;
static char block[BLOCK];
static _Thread_local int own_rank = -1;

static int compute_square(int number)
{
    return number * number;
}

/* Uses a string instruction on every processor, as memset can for a large block. */
static void fill_block(char value)
{
    void *start = block;
    size_t size = sizeof block;

    __asm__ volatile("rep stosb" : "+D"(start), "+c"(size) : "a"(value) : "memory");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
    for (int round = 1; round <= ROUNDS; round++) {
        total += compute_square(round);
        fill_block((char)round);
    }
    printf("rank %d has %ld and %d\n", own_rank, total, block[BLOCK / 2]);
    fflush(stdout);
    MPI_Finalize();
    return 3;
}
