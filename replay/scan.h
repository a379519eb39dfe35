/* Runs a process that has `control` forwards, counts hits, and leaves checkpoints on the way. */
#pragma once

#include "replay/process.h"

struct scanned_step {
    struct position *position;
    uint64_t registers[REGISTER_COUNT];
};

struct scan {
    /* Where to stop: a position that the current one is on the way to; NULL for the recording's
     * end. */
    struct position *end;
    /* What counts as a hit. The current position never does. */
    const breakpoint_set *breakpoints; /* may be NULL */
    int tid;                           /* only this thread's hits count; or 0 */
    bool counts_signals;               /* those that `request` does not pass */
    bool excludes_end;                 /* only a watchpoint counts at `end` */
    struct resume_request request;     /* with RESUME_STEP, that thread is single-stepped */
    /* Reasons to stop earlier. 0 is no limit. */
    uint64_t hit_limit, step_limit;
    uint64_t slow_hit_limit; /* of watchpoints, and of hot breakpoints that cannot be probes */
    GArray *steps; /* if not NULL, receives a struct scanned_step for each step before `end` */

    /* The results: */
    uint64_t hit_count;
    struct position *last_hit; /* the caller frees it */
    struct stop_event last_stop;
    bool has_reached_end;
};

/* Even if it fails because it was interrupted, it sets process->position. */
bool scan_forward(struct replay_process *process, struct scan *scan, GError **error);
