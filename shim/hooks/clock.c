/*
 * Open MPI's progress loop reads the clock through libevent twice for each poll. Without rr's
 * syscall buffer each read is a ptrace stop, so most of them get the previous result instead.
 */
#include "shim/libc.h"
#include "shim/policy.h"
#include "shim/wait/wait.h"

enum { REUSE_COUNT = 512 };

/* Open MPI 4 may have its own copy of libevent. */
static bool is_event_loop(const void *caller)
{
    static const char *const patterns[] = {"libevent*.so*", "libopen-pal.so*", NULL};
    static THREAD_LOCAL const void *last_match, *last_mismatch;

    if (caller != last_match && caller != last_mismatch)
        *(shim_is_in_library(caller, patterns) ? &last_match : &last_mismatch) = caller;
    return caller == last_match;
}

EXPORT int clock_gettime(clockid_t clock, struct timespec *time)
{
    static THREAD_LOCAL struct {
        clockid_t clock;
        struct timespec time;
        unsigned remaining_count, sleep_count;
    } cache;

    if (!wait_is_in_call() || shim_has_syscall_buffer() || !policy.is_mpi_initialized ||
        !is_event_loop(CALLER()))
        return get_libc()->clock_gettime(clock, time);
    if (!cache.remaining_count || cache.clock != clock ||
        cache.sleep_count != wait_count_sleeps()) {
        if (get_libc()->clock_gettime(clock, &cache.time) != 0)
            return -1;
        cache.clock = clock;
        cache.remaining_count = REUSE_COUNT;
        cache.sleep_count = wait_count_sleeps();
    }
    cache.remaining_count--;
    *time = cache.time;
    return 0;
}
