/* What rr/preload/observer.c tells the supervisor about a thread that rr has stopped. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>

enum { STANDARD_SIGNAL_COUNT = 32 };

enum stop_reason {
    STOPPED_AT_SIGNAL,     /* the signal is about to be delivered */
    STOPPED_AT_EXIT_GROUP, /* the thread has called exit_group */
    STOPPED_AT_THREAD_END, /* PTRACE_EVENT_EXIT */
};

struct thread_stop {
    enum stop_reason reason;
    int tid;
    int signal;      /* to be delivered, or that terminated the thread; otherwise 0 */
    int exit_status; /* as from waitpid */
    bool has_fault_address;
    uint64_t fault_address;
    struct user_regs_struct registers;
    /* By signal number: the stack pointer of the code that its last delivery interrupted. */
    uint64_t interrupted_stacks[STANDARD_SIGNAL_COUNT];
};

/* Whether `signal` results from an instruction of the thread that receives it. */
static inline bool is_fault_signal(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL;
}
