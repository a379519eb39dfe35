/* Intercepts rr's ptrace and waitid calls, for deferral while recording and search in replay. */
#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/interpose.h"
#include "rr/preload/checkpointing.h"
#include "rr/preload/deferral.h"
#include "rr/preload/search.h"

static bool is_recording;
static enum __ptrace_request last_resume_request;

__attribute__((constructor)) static void detect_record_command(int argc, char **argv)
{
    int verb = 1;

    while (verb < argc && *argv[verb] == '-')
        verb++;
    is_recording = verb < argc && strcmp(argv[verb], "record") == 0;
    if (!is_recording)
        search_install();
}

EXPORT long ptrace(enum __ptrace_request request, ...)
{
    va_list list;

    va_start(list, request);
    pid_t thread = va_arg(list, pid_t);
    void *address = va_arg(list, void *), *data = va_arg(list, void *);
    va_end(list);
    if (request == PTRACE_CONT || request == PTRACE_SYSCALL || request == PTRACE_SINGLESTEP ||
        request == PTRACE_SYSEMU || request == PTRACE_SYSEMU_SINGLESTEP) {
        int saved_errno = errno; /* rr tests errno, not the result */

        (is_recording ? deferral_before_resume : search_before_resume)(request, thread);
        if (request == PTRACE_CONT || request == PTRACE_SYSEMU)
            publish_running_thread(thread);
        last_resume_request = request;
        errno = saved_errno;
    }
    if (request == PTRACE_INTERRUPT && is_recording && deferral_request_preemption(thread))
        return 0;
    return NEXT(ptrace)(request, thread, address, data);
}

/*
 * An interrupt can end a replay-only system call that waits for streamed payloads. If the kernel
 * restarted it during a single step, rr would take the trap after it for an unknown breakpoint.
 */
static void restart_interrupted_syscall(const siginfo_t *stop)
{
    enum { REPLAY_ONLY_STUB = RR_PAGE + 3 * RR_STUB_SIZE, ERESTARTSYS = 512 };
    struct user_regs_struct registers;

    if (stop->si_status != SIGSTKFLT || !tracee_get_registers(stop->si_pid, &registers) ||
        registers.rip != REPLAY_ONLY_STUB + SYSCALL_LENGTH || (long)registers.orig_rax < 0 ||
        (long)registers.rax != -ERESTARTSYS)
        return;
    registers.rip = REPLAY_ONLY_STUB;
    registers.rax = registers.orig_rax;
    registers.orig_rax = -1;
    tracee_set_registers(stop->si_pid, &registers);
}

/* Whether an interrupt has stopped the thread at the entry of a clone, or has aborted one. */
static bool is_interrupted_clone(const siginfo_t *stop)
{
    enum { ERESTARTNOINTR = 513, SYSCALL_CLONE3 = 435 };
    struct user_regs_struct registers;
    char code[SYSCALL_LENGTH];

    if (stop->si_status != SIGSTKFLT || !tracee_get_registers(stop->si_pid, &registers))
        return false;
    bool is_aborted = (long)registers.rax == -ERESTARTNOINTR;
    uint64_t number = is_aborted ? registers.orig_rax : registers.rax;

    return (number == SYS_clone || number == SYSCALL_CLONE3 || number == SYS_fork) &&
           (is_aborted || (tracee_read(stop->si_pid, registers.rip, code, sizeof code) &&
                           memcmp(code, "\x0f\x05", sizeof code) == 0));
}

EXPORT int waitid(idtype_t kind, id_t id, siginfo_t *stop, int options)
{
    if (options & WNOWAIT)
        return NEXT(waitid)(kind, id, stop, options);
    if (is_recording)
        return deferral_wait(kind, id, stop, options);
    for (;;) {
        int result = NEXT(waitid)(kind, id, stop, options);

        if (result != 0 || !stop->si_pid)
            return result;
        restart_interrupted_syscall(stop);
        /* rr expects no signal there. The request stays pending, and ends the next event. */
        if (is_interrupted_clone(stop))
            tracee_control(last_resume_request, stop->si_pid, 0, NULL);
        else if (search_filter_stop(stop))
            break;
    }
    publish_running_thread(0);
    return 0;
}
