/* Reads and repairs a trace's events and tasks. Errors name the file concerned. */
#pragma once

#include <sys/types.h>

#include "support/support.h"

/* Replay reports its progress once in this many events. */
enum { EVENTS_PER_HEARTBEAT = 8 };

struct trace_summary {
    int cpu; /* the CPU that replay binds itself to, or -1 */
    bool has_ticks;
    uint64_t events;
    double seconds;
    double max_heartbeat_interval; /* the longest time for EVENTS_PER_HEARTBEAT events */
    uint64_t kill_tag; /* of the last position, if only termination events follow it, or 0 */
};

bool events_read_summary(const char *trace, struct trace_summary *summary, GError **error);

/* Makes a closed trace replayable, even if it has no ticks. Idempotent. `summary` may be NULL. */
bool events_repair(const char *trace, struct trace_summary *summary, GError **error);

/* The event number of the last exec by `pid`. 0 if there is none, or only the trace's first. */
uint64_t events_find_last_exec(const char *trace, pid_t pid);
