/* SIGVTALRM terminates the rank inside a finite loop, which a system call follows. */
#include <mpi.h>
#include <sys/time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 5000}, NULL);
    for (volatile long i = 0; i < 200000000; i++)
        continue;
    _exit(0);
}
