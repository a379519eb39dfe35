/* Hooks for the calls in which libraries lock, spin or yield in ways that stall under rr. */
#include "shim/libc.h"
#include "shim/policy.h"
#include "shim/wait/wait.h"

EXPORT int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    int result = get_libc()->pthread_mutex_unlock(mutex);

    if (pending_yields) {
        pending_yields--;
        sched_yield();
    }
    return result;
}

/* rr runs one thread at a time, and with no counter never preempts a spinning one. */
EXPORT int pthread_spin_lock(pthread_spinlock_t *lock)
{
    if (!shim_is_recorded())
        return get_libc()->pthread_spin_lock(lock);
    while (pthread_spin_trylock(lock) != 0)
        sched_yield();
    return 0;
}

/*
 * MPICH 5 calls sched_yield in its progress loop, and rr's definition overrides any hook. So the
 * ch4 policy configures a 1 ns sleep instead, which this hook replaces with the wait policy.
 */
EXPORT int nanosleep(const struct timespec *duration, struct timespec *remaining)
{
    if (!duration || duration->tv_sec != 0 || duration->tv_nsec <= 0)
        return get_libc()->nanosleep(duration, remaining);
    if (!policy.yields_by_sleeping || duration->tv_nsec != 1)
        return get_libc()->nanosleep(
            &(struct timespec){0, sleep_loop_extend(duration->tv_nsec, CALLER())}, remaining);
    if (!wait_is_in_call() || wait_has_concurrent_threads())
        sched_yield();
    return 0;
}

EXPORT int usleep(useconds_t microseconds)
{
    return get_libc()->usleep(sleep_loop_extend(microseconds * 1000L, CALLER()) / 1000);
}
