/* Increments a counter until a timer's signal, whose position is therefore inside the loop. */
#include <mpi.h>
#include <signal.h>
#include <stddef.h>
#include <sys/time.h>

enum { MIN_ITERATIONS = 10000000, INTERVAL_MICROSECONDS = 50000 };

static volatile sig_atomic_t has_expired;
static volatile long counter;

static void handle_timer(int number)
{
    has_expired = number == SIGALRM && counter >= MIN_ITERATIONS;
}

int main(int argc, char **argv)
{
    struct itimerval timer = {{0, INTERVAL_MICROSECONDS}, {0, INTERVAL_MICROSECONDS}};

    MPI_Init(&argc, &argv);
    signal(SIGALRM, handle_timer);
    setitimer(ITIMER_REAL, &timer, NULL);
    while (!has_expired)
        counter++;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL); /* after the loop */
    MPI_Finalize();
    return 0;
}
