/*
 * Function calls from gdb. gdb reads siginfo before it calls a function, and rr then switches to a
 * diversion: a temporary copy of the process. It lasts until the replay itself is resumed.
 */
#pragma once

#include "replay/process.h"

struct diversion {
    GString *siginfo; /* the replay's; NULL while there is no diversion */
    struct thread_id thread;
    uint64_t pc, stack_pointer; /* that thread's, in the replay */
};

/* Sets diversion->siginfo, and starts a diversion if there is none. gdb has selected `tid`. */
void diversion_begin(struct diversion *diversion, struct replay_process *process, int tid);
/* Whether gdb has set up a call and not yet restored the registers. `print $_siginfo` does not. */
bool diversion_is_calling(const struct diversion *diversion, struct replay_process *process);
/* Sets process->stop. Returns a message for the user if the call had to be abandoned, or NULL. */
const char *diversion_resume(struct diversion *diversion, struct replay_process *process,
                             const struct resume_request *request);
void diversion_end(struct diversion *diversion, struct replay_process *process);
