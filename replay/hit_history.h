/* Moves a replay among the earlier executions of one instruction, by their distance from the last.
 */
#pragma once

#include "analysis/containers.h"
#include "replay/process.h"

/* Position `start`, and the number of hits after it, up to and including the last. */
struct hit_interval {
    struct position *start;
    uint64_t hit_count;
};

struct hit_history {
    struct replay_process *process;
    breakpoint_set *breakpoints;
    int tid;
    ARRAY(struct hit_interval) intervals; /* each starts earlier; the first at the last hit */
    unsigned empty_count;                 /* of the consecutive intervals that added no hit */
};

/* The last hit is the current instruction of the stopped thread. `process` has `control`. */
void hit_history_init(struct hit_history *history, struct replay_process *process);
void hit_history_clear(struct hit_history *history);
/*
 * Goes to the hit that is `distance` hits before the last. It is not reached if there is none, or
 * if a long time without hits separates them.
 */
bool hit_history_go_back(struct hit_history *history, uint64_t distance, bool *is_reached,
                         GError **error);
