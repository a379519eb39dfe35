/* Chooses between spinning, yielding and sleeping from a thread's consecutive empty polls. */
#include "shim/wait/wait.h"

#include <sys/param.h>

#include "shim/libc.h"

enum {
    /* Counts of consecutive empty polls. */
    FIRST_YIELD = 3,
    FIRST_YIELD_DEDICATED = 200,
    YIELD_GROWTH = 16,      /* polls per additional yield */
    SWITCH_PERIOD = 256,    /* polls per thread yield: rr switches threads only at a ptrace stop */
    CONCURRENT_PERIOD = 8,  /* the same, when other threads call MPI too */
    LONG_WAIT = 400,        /* about 2 ms */
    WINDOW = 64,            /* minimum polls between sleeps in a blocking call */
    POLLS_PER_MS = 40,      /* of sleep: a library may dequeue one item per poll */
    USER_WINDOW = 1024,     /* polls between clock reads in an MPI_Test loop */
    CHECK_PERIOD = 31,      /* prime, so that each of a library's poll sets is checked */
    UNBUFFERED_PERIOD = 11, /* of those checks, in a blocking call, when each is a ptrace stop */
    BUSY_SWITCH_PERIOD = 16384, /* total polls between thread yields, across waits */

    MAX_MISSES = 16, /* reads and writes that would block, with no poll between them */
    PAUSES = 8,
    GAPS_SAMPLED = 16,
    MAX_GAP_TOTAL_NS = GAPS_SAMPLED * 600, /* 600 ns between calls is too short for work */
    SHORT_POLL_NS = 20000,                 /* a shorter poll iteration contains no work */
    SLEEP_RATIO = 40, /* maximum ratio of sleep to run time in an MPI_Test loop */
    RATIO_RAMP_MS = 25,
};

static atomic_uint progress_count, mpi_thread_count, first_yield = FIRST_YIELD;
#define LOAD_PROGRESS() atomic_load_explicit(&progress_count, memory_order_relaxed)

static THREAD_LOCAL struct {
    bool has_called, in_call, in_polling_call;
    unsigned all_polls, checks, misses, sleep_count;
    unsigned ready_progress, spurious_polls; /* consecutive ready polls with no progress */
} thread;

static THREAD_LOCAL struct {
    unsigned progress_count;
    uint64_t polls, window, window_end;
    bool idle;                                /* the program did no work in the last window */
    int64_t start_time, window_start, credit; /* credit: accrued sleep time, in ns */
    int samples_needed;                       /* remaining samples of the time between MPI calls */
    int64_t return_time, gap_total;
} backoff;

int64_t get_monotonic_ns(void)
{
    struct timespec now;

    get_libc()->clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

void wait_reset_backoff(void)
{
    backoff.progress_count = LOAD_PROGRESS();
    backoff.polls = backoff.samples_needed = 0;
    backoff.idle = false;
}

void wait_note_progress(void)
{
    /* A lost update still changes the count. */
    atomic_store_explicit(&progress_count, LOAD_PROGRESS() + 1, memory_order_relaxed);
    thread.misses = 0;
}

void wait_note_ready(void)
{
    /* UCX spins on a writable socket while it waits for its other thread to accept. */
    thread.spurious_polls = thread.ready_progress == progress_count ? thread.spurious_polls + 1 : 0;
    if (thread.spurious_polls % SWITCH_PERIOD == SWITCH_PERIOD - 1)
        yield_to_threads();
    wait_note_progress();
    thread.ready_progress = LOAD_PROGRESS();
}

void wait_set_dedicated_core(bool is_dedicated)
{
    first_yield = is_dedicated ? FIRST_YIELD_DEDICATED : FIRST_YIELD;
}

bool wait_has_concurrent_threads(void)
{
    return mpi_thread_count > 1;
}

bool wait_is_in_call(void)
{
    return thread.in_call;
}

bool wait_enter_call(bool polls)
{
    if (!polls)
        chaos_inject_delay();
    if (!thread.has_called)
        mpi_thread_count++;
    thread.has_called = thread.in_call = true;
    thread.in_polling_call = polls;
    if (!polls)
        wait_note_progress();
    if (backoff.samples_needed && backoff.return_time) {
        backoff.gap_total += get_monotonic_ns() - backoff.return_time;
        backoff.samples_needed--;
    }
    return !polls && wait_has_concurrent_threads();
}

void wait_leave_call(void)
{
    thread.in_call = thread.in_polling_call = false;
    if (backoff.samples_needed) {
        int64_t before = get_monotonic_ns(), now = get_monotonic_ns();

        backoff.return_time = now + (now - before); /* excludes the cost of reading the clock */
    }
}

static void sample_gaps(void)
{
    backoff.samples_needed = GAPS_SAMPLED;
    backoff.return_time = backoff.gap_total = 0;
}

static void pause_or_yield(void)
{
    if (backoff.polls % (wait_has_concurrent_threads() ? CONCURRENT_PERIOD : SWITCH_PERIOD) == 0)
        yield_to_threads();
    if (backoff.polls < first_yield) {
        /* A ring-only poll is too fast for the poll counts to approximate time. */
        for (int i = 0; i < PAUSES; i++)
            __builtin_ia32_pause();
        return;
    }
    /* Polling less often as the wait grows keeps the log small, and adds little latency. */
    for (uint64_t i = thread.in_polling_call ? 0 : backoff.polls / YIELD_GROWTH; i + 1 > 0; i--)
        yield_to_processes();
}

/*
 * A loop around MPI_Test may compute between calls, or end after a fixed number of them. So it
 * sleeps only if it is idle, and in proportion to its run time. Returns the milliseconds to sleep.
 */
static int end_window(int64_t polls)
{
    int64_t now = get_monotonic_ns();
    int64_t spent = now - backoff.window_start, waited = now - backoff.start_time;
    int64_t sleep = MIN(waited / 4 + MILLISECOND, MAX_SLEEP_MS * MILLISECOND);
    bool blocks = thread.in_call && !thread.in_polling_call;
    bool has_short_gaps = !thread.in_polling_call || backoff.gap_total < MAX_GAP_TOTAL_NS;

    backoff.window_start = now;
    backoff.idle = blocks || (spent < polls * SHORT_POLL_NS && has_short_gaps);
    if (thread.in_polling_call) {
        if (backoff.idle)
            backoff.credit += spent * MIN(SLEEP_RATIO, waited / (RATIO_RAMP_MS * MILLISECOND));
        if (backoff.idle && backoff.credit < sleep)
            return 0;
        backoff.credit = 0;
        sample_gaps();
    }
    if (!backoff.idle)
        return 0;
    backoff.window_start = 0;
    return (int)(sleep / MILLISECOND);
}

static void plan_window(int sleep_ms)
{
    backoff.window = thread.in_polling_call ? USER_WINDOW : MAX(WINDOW, POLLS_PER_MS * sleep_ms);
    backoff.window_end = backoff.polls + backoff.window;
}

int wait_back_off(void)
{
    thread.misses = 0;
    if (backoff.progress_count != LOAD_PROGRESS())
        wait_reset_backoff();
    if (++thread.all_polls % BUSY_SWITCH_PERIOD == 0)
        yield_to_threads();
    if (++backoff.polls < LONG_WAIT) {
        pause_or_yield();
        return 0;
    }
    if (backoff.polls == LONG_WAIT) {
        backoff.start_time = backoff.window_start = get_monotonic_ns();
        backoff.credit = 0;
        plan_window(0);
        if (thread.in_polling_call)
            sample_gaps();
        return 0;
    }
    if (!backoff.window_start)
        backoff.window_start = get_monotonic_ns();
    if (backoff.polls < backoff.window_end)
        return 0;
    int milliseconds = end_window((int64_t)backoff.window);

    plan_window(milliseconds);
    thread.sleep_count += milliseconds != 0;
    return milliseconds;
}

unsigned wait_count_sleeps(void)
{
    return thread.sleep_count;
}

bool wait_should_skip_poll(void)
{
    return backoff.idle && backoff.polls % CHECK_PERIOD &&
           backoff.progress_count == LOAD_PROGRESS();
}

bool wait_should_skip_kernel(void)
{
    if (!thread.in_call || backoff.idle)
        return false;
    return ++thread.checks % CHECK_PERIOD ||
           (thread.checks % UNBUFFERED_PERIOD && !thread.in_polling_call &&
            !shim_has_syscall_buffer());
}

bool wait_is_spinning(void)
{
    return thread.misses++ >= MAX_MISSES;
}

bool wait_should_spin(void)
{
    /* Spinning in a library's background thread would only starve the program's threads. */
    return thread.in_call && backoff.polls + 1 < LONG_WAIT && wait_back_off() == 0;
}
