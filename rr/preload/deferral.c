/*
 * Replay without a counter can find an event right after a system call, and at a position. So a
 * signal or a thread switch is deferred, transparently to rr, to the thread's next system call. If
 * that does not come within a few milliseconds, the thread is stopped at a new position.
 */
#include "rr/preload/deferral.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#include "common/interpose.h"
#include "common/settings.h"
#include "rr/preload/capture.h"
#include "rr/preload/deferred_signals.h"
#include "rr/preload/landing.h"
#include "rr/preload/provisional_tag.h"

/* Times are in microseconds. */
enum {
    MICROSECONDS_PER_SECOND = 1000000,
    POLL_INTERVAL = 1000,
    SYSCALL_WAIT_TIME = 800, /* CPU time in which a system call may still come */
    BASELINE_TIME = 400,     /* CPU time between the baseline and the position */
    SLICE = 50000,
    MAX_CHAOS_SLICE = 10000,
    RR_SLICE_SECONDS = 3,
    /* Between positions, a thread runs this many times as long as creating one takes. */
    SIGNAL_DUTY_FACTOR = 1,
    PREEMPTION_DUTY_FACTOR = 10,
};

/* The last resumption. rr runs one thread's code at a time. */
static struct resumption {
    pid_t thread;
    enum __ptrace_request request;
    struct user_regs_struct registers;
    long time;
    bool is_running, is_preemption_requested;
    bool has_registers; /* false if SIGKILL had already ended the thread's ptrace stop */
} resumed;

static long slice_end; /* 0 if no other thread is waiting to run */
static bool is_slice_timer_armed;
static long last_landing_time, last_landing_cost;

/* Its next stop may be that of a PTRACE_INTERRUPT which arrived during another stop. */
static pid_t interrupted_thread;

static long get_time(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * MICROSECONDS_PER_SECOND + time.tv_nsec / 1000;
}

/* Under load, the thread may not have run since the last poll. Not every kernel reports that. */
static long get_thread_cpu_time(void)
{
    long nanoseconds = (long)tracee_read_statistic(resumed.thread, "schedstat", 0);

    return nanoseconds ? nanoseconds / 1000 : get_time(CLOCK_MONOTONIC);
}

static bool is_chaos_enabled(void)
{
    return getenv(ENV_CHAOS) != NULL;
}

void deferral_before_resume(enum __ptrace_request request, pid_t thread)
{
    if (thread != resumed.thread)
        slice_end = 0;
    resumed =
        (struct resumption){thread, request, .time = get_time(CLOCK_MONOTONIC), .is_running = true};
    resumed.has_registers = tracee_get_registers(thread, &resumed.registers);
    if (resumed.has_registers)
        provisional_tag_before_resume(thread, &resumed.registers);
}

bool deferral_request_preemption(pid_t thread)
{
    if (thread != resumed.thread || !resumed.is_running)
        return false;
    slice_end = 0;
    resumed.is_preemption_requested = true;
    return true;
}

/* The low byte is SIGTRAP, or the SIGSTOP with which rr started the process. */
static bool is_interrupt_stop(const siginfo_t *stop)
{
    return stop->si_status >> 8 == PTRACE_EVENT_STOP;
}

/* A deferred signal is resent at any system call. A thread switch needs one that rr traces. */
static void resume_thread(void)
{
    tracee_control(signals_are_deferred() ? PTRACE_SYSCALL : resumed.request, resumed.thread, 0,
                   NULL);
}

/* Returns EINTR after POLL_INTERVAL, through rr's SIGALRM handler. */
static int wait_for_stop(siginfo_t *stop)
{
    struct itimerval interval = {{0, POLL_INTERVAL}, {0, POLL_INTERVAL}}, rr_timer;

    NEXT(setitimer)(ITIMER_REAL, &interval, &rr_timer);
    int error = tracee_wait(resumed.thread, stop, 0) ? 0 : errno;
    NEXT(setitimer)(ITIMER_REAL, &rr_timer, NULL);
    return error;
}

/* Waits for a stop. Interrupts the thread once it has had `cpu_time`, and a position is due. */
static bool run_thread(long cpu_time, siginfo_t *stop)
{
    long cpu_deadline = get_thread_cpu_time() + cpu_time;
    int factor =
        signals_are_deferred() || is_chaos_enabled() ? SIGNAL_DUTY_FACTOR : PREEMPTION_DUTY_FACTOR;
    bool is_interrupted = false;
    int error;

    while ((error = wait_for_stop(stop)) == EINTR) {
        if (!is_interrupted && resumed.request != PTRACE_SINGLESTEP &&
            get_time(CLOCK_MONOTONIC) >= last_landing_time + factor * last_landing_cost &&
            get_thread_cpu_time() >= cpu_deadline)
            is_interrupted = tracee_control(PTRACE_INTERRUPT, resumed.thread, 0, NULL) == 0;
    }
    if (!error && is_interrupted && !is_interrupt_stop(stop))
        interrupted_thread = resumed.thread;
    return !error;
}

static enum landing_result create_position(siginfo_t *stop)
{
    long start_time = get_time(CLOCK_THREAD_CPUTIME_ID);
    enum landing_result result = land_thread(resumed.thread, stop);

    if (result == LANDED) {
        last_landing_cost = get_time(CLOCK_THREAD_CPUTIME_ID) - start_time;
        last_landing_time = get_time(CLOCK_MONOTONIC);
    }
    return result;
}

/* Replay could not find the position of a thread that has not run since its last event. */
static void handle_exit_stop(void)
{
    struct user_regs_struct registers;

    if (!resumed.has_registers || !tracee_get_registers(resumed.thread, &registers) ||
        (long)registers.orig_rax >= 0)
        return;
    registers.orig_rax = resumed.registers.orig_rax;
    registers.eflags = resumed.registers.eflags;
    if (memcmp(&registers, &resumed.registers, sizeof registers) != 0)
        land_killed_thread(resumed.thread);
}

static bool defer_signal(const siginfo_t *stop)
{
    return signals_defer(stop,
                         stop->si_pid == resumed.thread && resumed.request != PTRACE_SINGLESTEP);
}

/* Lets the running thread reach a system call or a position. Returns whether rr gets `stop`. */
static bool run_to_event(siginfo_t *stop)
{
    bool has_baseline = false;

    while (run_thread(has_baseline ? BASELINE_TIME : SYSCALL_WAIT_TIME, stop)) {
        enum landing_result result = INTERRUPTED;
        siginfo_t other_stop;

        if (is_interrupt_stop(stop)) {
            if (!has_baseline)
                capture_baseline(resumed.thread);
            result = has_baseline ? create_position(&other_stop) : NOT_LANDED;
            has_baseline = true;
            /* A kill ends any stop, and resuming the thread would then skip its exit stop. */
            if (result == INTERRUPTED || tracee_wait(resumed.thread, &other_stop, WNOHANG)) {
                result = INTERRUPTED;
                *stop = other_stop;
            }
        }
        if (!stop->si_pid)
            break;
        if (result == NOT_LANDED || (result == INTERRUPTED && defer_signal(stop))) {
            resume_thread();
            continue;
        }
        if (result == LANDED && !signals_are_deferred())
            provisional_tag_start(resumed.thread, resumed.registers.gs_base);
        if (!signals_are_deferred())
            return true; /* rr takes an interrupt stop as the end of the time slice */
        signals_resend(resumed.thread);
        if (result != LANDED &&
            (stop->si_status != SYSCALL_STOP || resumed.request == PTRACE_SYSCALL))
            return true;
        /* At a position, the signal stops the thread before it executes an instruction. */
        resumed.is_preemption_requested = false;
        resume_thread();
        return false;
    }
    signals_discard();
    resumed.is_preemption_requested = false;
    return false;
}

/* Returns whether rr gets `stop`, which may be a later one of the same thread. */
static bool filter_stop(siginfo_t *stop)
{
    bool is_stale_interrupt = stop->si_pid == interrupted_thread && is_interrupt_stop(stop);

    if (stop->si_pid == interrupted_thread)
        interrupted_thread = 0;
    if (is_stale_interrupt && stop->si_pid == resumed.thread) {
        resume_thread();
        return false;
    }
    if (!defer_signal(stop))
        return true;
    resume_thread();
    return run_to_event(stop);
}

int deferral_wait(int kind, id_t id, siginfo_t *stop, int options)
{
    bool waits_for_resumed = kind == P_PID && (pid_t)id == resumed.thread && !(options & WNOHANG);

    /* The timer alone would never end the slice of a thread that makes frequent system calls. */
    if (waits_for_resumed && is_slice_timer_armed && get_time(CLOCK_MONOTONIC) >= slice_end) {
        errno = EINTR;
        return -1;
    }
    for (bool is_reported = false; !is_reported;) {
        if (waits_for_resumed && resumed.is_preemption_requested) {
            is_reported = run_to_event(stop);
        } else {
            int result = NEXT(waitid)(kind, id, stop, options);

            if (result != 0 || !stop->si_pid)
                return result;
            is_reported = filter_stop(stop);
        }
    }
    if (stop->si_pid == resumed.thread) {
        if (resumed.is_running && stop->si_code == CLD_TRAPPED && stop->si_status == EXIT_STOP)
            handle_exit_stop();
        resumed.is_running = resumed.is_preemption_requested = false;
    }
    return 0;
}

/*
 * Without a counter, rr's only means of preemption is a timer. It is 3 s while other threads can
 * run, and just over 50 ms when one has woken. This makes either expire at the end of the slice.
 */
EXPORT int setitimer(__itimer_which_t which, const struct itimerval *value, struct itimerval *old)
{
    long now = get_time(CLOCK_MONOTONIC);
    bool has_thread_woken = value->it_value.tv_sec != RR_SLICE_SECONDS;

    is_slice_timer_armed = timerisset(&value->it_value) && resumed.is_running &&
                           (!has_thread_woken || value->it_value.tv_usec != 0);
    if (!is_slice_timer_armed)
        return NEXT(setitimer)(which, value, old);
    if (!slice_end || has_thread_woken)
        slice_end = now + (is_chaos_enabled() ? now * 7919 % MAX_CHAOS_SLICE : SLICE);
    /* Periodic, in case it expires before rr waits. */
    struct itimerval slice = {{0, POLL_INTERVAL}, {0, MAX(slice_end - now, 1)}};
    return NEXT(setitimer)(which, &slice, old);
}
