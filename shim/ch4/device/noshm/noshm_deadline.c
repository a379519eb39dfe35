/* Implements the start-up timeout. PMI has no timed barrier, and a process manager may keep a job
 * running after one rank has exited. The timer is a thread, because signals and interval timers
 * belong to the application. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "noshm_deadline.h"

#include "noshm_error.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void *run_watchdog(void *argument)
{
    struct noshm_deadline *deadline = argument;
    struct timespec limit;

    clock_gettime(CLOCK_MONOTONIC, &limit);
    limit.tv_sec += deadline->seconds;
    while (sem_clockwait(&deadline->cancelled, CLOCK_MONOTONIC, &limit) != 0) {
        if (errno == EINTR)
            continue;
        dprintf(STDERR_FILENO,
                "rrmpi: process %d waited %d s in MPI start-up for a rank that exited or is slow.\n"
                "       If it is only slow, raise RRMPI_BARRIER_TIMEOUT (0 for no limit).\n",
                (int)getpid(), deadline->seconds);
        /* PMI's abort is unusable, as the blocked thread is inside a PMI request. After a plain
         * exit, MPICH 5's Hydra may leave the other ranks running. */
        raise(SIGKILL);
    }
    return NULL;
}

const char *noshm_deadline_start(struct noshm_deadline *deadline, int seconds)
{
    *deadline = (struct noshm_deadline){.seconds = seconds};
    if (seconds == 0)
        return NULL;
    sem_init(&deadline->cancelled, 0, 0);

    /* The watchdog thread inherits this mask, so it never receives the application's signals. */
    sigset_t all, saved_mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved_mask);
    int status = pthread_create(&deadline->thread, NULL, run_watchdog, deadline);
    pthread_sigmask(SIG_SETMASK, &saved_mask, NULL);
    return status ? noshm_errorf("cannot start the start-up timer: %s", strerror(status)) : NULL;
}

void noshm_deadline_stop(struct noshm_deadline *deadline)
{
    if (deadline->seconds == 0)
        return;
    sem_post(&deadline->cancelled);
    pthread_join(deadline->thread, NULL);
    sem_destroy(&deadline->cancelled);
}
