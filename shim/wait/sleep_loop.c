/*
 * While Open MPI starts or finalizes, it waits for other ranks in loops of 0.1 ms sleeps. Under rr
 * each costs as much CPU time, which delays the ranks that it waits for if they share cores.
 */
#include <sys/param.h>

#include "shim/wait/wait.h"

enum { WAIT_TO_SLEEP_RATIO = 8 };

static THREAD_LOCAL struct {
    bool is_enabled;
    const void *caller;
    int64_t start_time;
} loop;

void sleep_loop_set_backoff(bool is_enabled)
{
    loop.is_enabled = is_enabled && shim_is_recorded();
    loop.caller = NULL;
}

int64_t sleep_loop_extend(int64_t nanoseconds, const void *caller)
{
    if (!loop.is_enabled || nanoseconds >= MILLISECOND)
        return nanoseconds;
    int64_t now = get_monotonic_ns();

    if (caller != loop.caller)
        loop.start_time = now;
    loop.caller = caller;
    return MAX(nanoseconds,
               MIN((now - loop.start_time) / WAIT_TO_SLEEP_RATIO, MAX_SLEEP_MS * MILLISECOND));
}
