/* Signals that were taken from the running thread, and are sent to it again later. */
#pragma once

#include "rr/preload/tracee.h"

/*
 * Returns true if it took the signal that stopped the thread, which must then be resumed. That
 * requires `can_defer`. If the signal was resent, restores its original sender and value.
 */
bool signals_defer(const siginfo_t *stop, bool can_defer);

bool signals_are_deferred(void);
void signals_resend(pid_t thread);

/* For a thread that has exited. */
void signals_discard(void);
