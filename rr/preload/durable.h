/* The interfaces within librrmpi-durable.so, which is preloaded into `rr record`. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "common/durable_format.h"

static inline double read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Called once rr has created its session and forked its first tracee. */
void durable_start(void);
bool durable_is_detached(void);

/* Called with the registers of each stop, to locate the globals of rr's library in the tracees. */
struct user_regs_struct;
void snapshot_find_globals(pid_t tid, const struct user_regs_struct *registers);

/*
 * Copies the system call buffer of `tid`, and returns whether it had new records. The last commit
 * had `events_size`, and `live_events_size` points to rr's current value.
 */
bool snapshot_update(struct syscall_snapshot *snapshot, pid_t tid, uint64_t events_size,
                     const _Atomic uint64_t *live_events_size);
