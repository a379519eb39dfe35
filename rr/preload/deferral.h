/* While recording, moves signals and thread switches to points that replay can find. */
#pragma once

#include "rr/preload/tracee.h"

void deferral_before_resume(enum __ptrace_request request, pid_t thread);

/* Takes over rr's PTRACE_INTERRUPT. Returns false if `thread` is not the running one. */
bool deferral_request_preemption(pid_t thread);

/* Has the semantics of waitid. */
int deferral_wait(int kind, id_t id, siginfo_t *stop, int options);
