/* Preloaded into rr. Sends SIGKILL just before rr switches back to a preempted thread. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#define RR_PAGE_NUMBER 0x70000

long ptrace(enum __ptrace_request request, ...)
{
    static pid_t previous_thread;
    long (*next_ptrace)(enum __ptrace_request, ...) = dlsym(RTLD_NEXT, "ptrace");
    struct user_regs_struct registers;
    va_list list;

    va_start(list, request);
    pid_t thread = va_arg(list, pid_t);
    void *address = va_arg(list, void *), *data = va_arg(list, void *);
    va_end(list);
    if (request == PTRACE_CONT || request == PTRACE_SYSCALL) {
        /* gs_base is nonzero after the thread's first position. */
        if (thread != previous_thread && next_ptrace(PTRACE_GETREGS, thread, 0, &registers) == 0 &&
            registers.gs_base && (long)registers.orig_rax < 0 &&
            registers.rip / PAGE_SIZE != RR_PAGE_NUMBER)
            kill(thread, SIGKILL);
        previous_thread = thread;
    }
    return next_ptrace(request, thread, address, data);
}
