/* In replay, makes rr's search for a signal or a thread switch end at the recorded position. */
#pragma once

#include "rr/preload/tracee.h"

/* The address of the event that rr is searching for, or last searched for. */
extern uint64_t async_target_address;

void search_install(void);
void search_before_resume(enum __ptrace_request request, pid_t thread);

/* Returns false if the stop is not rr's to see, and the thread has been resumed. */
bool search_filter_stop(const siginfo_t *stop);
