/* While recording, creates a position: a point in a computation that replay can find again. */
#pragma once

#include "rr/preload/tracee.h"

enum landing_result {
    LANDED,      /* the thread is stopped at a new position */
    NOT_LANDED,  /* it is stopped near a system call, and should run on */
    INTERRUPTED, /* it reached another stop, or exited if stop->si_pid is 0 */
};

/* Steps an interrupted thread to a suitable instruction. */
enum landing_result land_thread(pid_t thread, siginfo_t *stop);

/* Creates a position at the exit stop of a thread that was killed, if it is in a computation. */
void land_killed_thread(pid_t thread);
