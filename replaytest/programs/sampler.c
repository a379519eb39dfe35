/* A preloaded profiler: a real-time signal every 3 ms, from before main, counted in a handler. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t sample_count;

static void count_sample(int signal)
{
    (void)signal;
    sample_count++;
}

__attribute__((constructor)) static void start_timer(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN + 4};
    timer_t timer;

    if (!getenv("RUNNING_UNDER_RR"))
        return;
    sigaction(event.sigev_signo,
              &(struct sigaction){.sa_handler = count_sample, .sa_flags = SA_RESTART}, NULL);
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    timer_settime(timer, 0, &(struct itimerspec){{0, 3000000}, {0, 3000000}}, NULL);
}

__attribute__((destructor)) static void print_sample_count(void)
{
    if (sample_count)
        dprintf(STDERR_FILENO, "sampler: %d samples\n", sample_count);
}
