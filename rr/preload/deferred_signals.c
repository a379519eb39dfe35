/* The queue of deferred signals. */
#include "rr/preload/deferred_signals.h"

#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_DEFERRED = 1024 };

/* The first `resent_count` signals have been resent, and await delivery. */
static siginfo_t deferred[MAX_DEFERRED];
static size_t deferred_count, resent_count;

/* Negative unless the thread is in a system call. */
static long get_syscall_number(pid_t thread)
{
    return tracee_control(PTRACE_PEEKUSER, thread, offsetof(struct user, regs.orig_rax), NULL);
}

/* Excludes faults, which replay reproduces, and the two signals that rr uses itself. */
static bool is_deferrable(const siginfo_t *signal)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};

    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        if (signal->si_signo == faults[i])
            return signal->si_code <= SI_USER;
    return signal->si_signo != SIGSTKFLT && signal->si_signo != SIGPWR;
}

static bool restore_siginfo(pid_t thread, int number)
{
    for (size_t i = 0; i < resent_count; i++) {
        if (deferred[i].si_signo == number) {
            tracee_control(PTRACE_SETSIGINFO, thread, 0, &deferred[i]);
            memmove(deferred + i, deferred + i + 1, (--deferred_count - i) * sizeof *deferred);
            resent_count--;
            return true;
        }
    }
    return false;
}

/* As in the kernel, only real-time signals are queued, and at most one per timer. */
static bool is_duplicate(const siginfo_t *signal)
{
    for (const siginfo_t *other = deferred + resent_count; other < deferred + deferred_count;
         other++)
        if (other->si_signo == signal->si_signo &&
            (signal->si_signo < __SIGRTMIN ||
             (signal->si_code == SI_TIMER && other->si_code == SI_TIMER &&
              other->si_timerid == signal->si_timerid)))
            return true;
    return false;
}

bool signals_defer(const siginfo_t *stop, bool can_defer)
{
    siginfo_t signal;

    if (stop->si_code != CLD_TRAPPED || stop->si_status >= NSIG ||
        tracee_control(PTRACE_GETSIGINFO, stop->si_pid, 0, &signal) != 0 || !is_deferrable(&signal))
        return false;
    /* rr itself forwards SIGTERM with kill. */
    if ((signal.si_code == SI_TKILL || signal.si_code == SI_USER) && signal.si_pid == getpid() &&
        (restore_siginfo(stop->si_pid, signal.si_signo) || signal.si_code == SI_TKILL))
        return false;
    if (!can_defer || get_syscall_number(stop->si_pid) >= 0)
        return false;
    if (is_duplicate(&signal))
        return true;
    if (deferred_count == MAX_DEFERRED)
        return false;
    deferred[deferred_count++] = signal;
    return true;
}

bool signals_are_deferred(void)
{
    return deferred_count > resent_count;
}

void signals_resend(pid_t thread)
{
    long call = get_syscall_number(thread);
    /* After these calls, the thread cannot receive a process-directed signal. */
    bool is_unavailable = call == SYS_exit || call == SYS_rt_sigprocmask;

    for (; resent_count < deferred_count; resent_count++) {
        if (is_unavailable && deferred[resent_count].si_code != SI_TKILL)
            kill(thread, deferred[resent_count].si_signo);
        else
            syscall(SYS_tkill, (long)thread, (long)deferred[resent_count].si_signo);
    }
}

void signals_discard(void)
{
    deferred_count = resent_count;
}
