/* Prints equal and different lines, to a fully buffered stdout and to stderr. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    static char buffer[64];

    MPI_Init(&argc, &argv);
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    for (volatile int step = 0; step < 12; step++) {
        printf("residual of step %d\n", step); /* stdout */
        if (step < 8)
            fputs("not converged\n", stderr); /* stderr */
        if (step % 3 == 0)
            MPI_Barrier(MPI_COMM_WORLD);
    }
    /* This displaces the lines above from the output log. */
    for (int i = 0; i < atoi(argv[1]); i++)
        fwrite(memset(malloc(1 << 19), '.', 1 << 19), 1 << 19, 1, stderr);
    MPI_Finalize();
}
