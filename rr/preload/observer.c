/*
 * librrmpi-observer.so, preloaded into `rr record` to collect what `rrmpi explain` would otherwise
 * need a replay for. It only reads from threads that rr has stopped anyway: the bytes that they
 * wrote to stdout and stderr, and their registers at a fault, a failing exit or a kill. The
 * supervisor unwinds from those registers (recorder/snapshots.c).
 */
#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/interpose.h"
#include "common/supervisor_message.h"
#include "rr/preload/output_log.h"

enum {
    SYSCALL_STOP = SIGTRAP | 0x80,
    SECCOMP_STOP = SIGTRAP | PTRACE_EVENT_SECCOMP << 8,
    EXIT_STOP = SIGTRAP | PTRACE_EVENT_EXIT << 8,
    /* For each signal number. Some runtimes, such as the JVM, handle faults routinely. */
    MAX_SIGNAL_REPORTS = 4,
};

static struct supervisor_message message = {.kind = SUPERVISOR_STOPPED};
static bool has_reported_signal;

/* Returns when the supervisor has finished reading the thread's memory. */
static void report_stop(enum stop_reason reason, pid_t tid, int signal, int exit_status)
{
    message.stop.reason = reason;
    message.stop.tid = tid;
    message.stop.signal = signal;
    message.stop.exit_status = exit_status;
    supervisor_query(&message, &(bool){false});
    message.stop.has_fault_address = false;
}

static bool read_registers(pid_t tid)
{
    return NEXT(ptrace)(PTRACE_GETREGS, tid, NULL, &message.stop.registers) == 0;
}

static void observe_signal(pid_t tid, int signal)
{
    static unsigned report_counts[STANDARD_SIGNAL_COUNT];
    bool is_fault = is_fault_signal(signal);
    siginfo_t info;

    if (!read_registers(tid) || NEXT(ptrace)(PTRACE_GETSIGINFO, tid, NULL, &info) != 0)
        return;
    message.stop.interrupted_stacks[signal] = message.stop.registers.rsp;
    if ((!is_fault && signal != SIGABRT && signal != SIGTERM && signal != SIGINT) ||
        report_counts[signal] == MAX_SIGNAL_REPORTS)
        return;
    report_counts[signal]++;
    has_reported_signal = true;
    message.stop.has_fault_address = is_fault && info.si_code > 0 && info.si_code != SI_KERNEL;
    message.stop.fault_address = (uint64_t)info.si_addr;
    report_stop(STOPPED_AT_SIGNAL, tid, signal, 0);
}

/* rr handles some faults itself. The program receives only the signals that rr resumes it with. */
EXPORT long ptrace(enum __ptrace_request request, ...)
{
    va_list list;

    va_start(list, request);
    pid_t tid = va_arg(list, pid_t);
    void *address = va_arg(list, void *), *data = va_arg(list, void *);
    va_end(list);
    if ((request == PTRACE_CONT || request == PTRACE_SYSCALL || request == PTRACE_SINGLESTEP) &&
        data && (uintptr_t)data < STANDARD_SIGNAL_COUNT) {
        int saved_errno = errno;

        observe_signal(tid, (int)(uintptr_t)data);
        errno = saved_errno;
    }
    return NEXT(ptrace)(request, tid, address, data);
}

static void observe_stop(pid_t tid, int status)
{
    const struct user_regs_struct *registers = &message.stop.registers;
    unsigned long exit_status;

    if ((status != SYSCALL_STOP && status != SECCOMP_STOP && status != EXIT_STOP) ||
        !read_registers(tid))
        return;
    if (status == SYSCALL_STOP) {
        log_written_output(tid, registers);
    } else if (status == SECCOMP_STOP) {
        /* By the exit stop, rr has unmapped the stack that its syscall hooks run on. */
        if (registers->orig_rax == SYS_exit_group &&
            ((uint8_t)registers->rdi || has_reported_signal))
            report_stop(STOPPED_AT_EXIT_GROUP, tid, 0, W_EXITCODE((uint8_t)registers->rdi, 0));
    } else if (NEXT(ptrace)(PTRACE_GETEVENTMSG, tid, NULL, &exit_status) == 0 &&
               (exit_status || has_reported_signal)) {
        report_stop(STOPPED_AT_THREAD_END, tid, WTERMSIG(exit_status), (int)exit_status);
    }
}

EXPORT int waitid(idtype_t kind, id_t id, siginfo_t *stop, int options)
{
    int result = NEXT(waitid)(kind, id, stop, options), saved_errno = errno;

    if (result == 0 && stop->si_pid && stop->si_code == CLD_TRAPPED && !(options & WNOWAIT))
        observe_stop(stop->si_pid, stop->si_status);
    errno = saved_errno;
    return result;
}
