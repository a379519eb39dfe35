/* Prepares a rank's trace for replay, and replays it without a debugger. */
#pragma once

#include <stdatomic.h>

#include "recording/payloads.h"
#include "rr/events.h"
#include "rr/rr.h"

struct replay_target {
    struct rank *rank;
    struct rr rr; /* in the mode that this trace needs */
    struct trace_summary summary;
    char *trace; /* the directory for rr: the rank's, or a view of it */
    struct payloads payloads;
    bool is_streamed; /* a thread of this process serves its payloads */

    /* For replay_run_to_end, and shared with other threads. */
    _Atomic uint64_t events_done;
    _Atomic double last_activity; /* the monotonic time at which it last transferred or waited */
    atomic_bool is_cancelled;
    FILE *output; /* if not NULL, receives what the rank prints, and there is no progress count */
    int cpu_sharer_count; /* the other replays on its CPU */
};

/* Whether rr's own checkpoints and reverse execution are used. rr.soft's need its plug-in. */
#define target_uses_rr_timeline(target)                                                            \
    ((target)->summary.has_ticks && (target)->rr.mode != RR_SOFT)

/* Waits until the trace is finalized, and checks it against its digests and this machine. */
bool replay_open_target(struct replay_target *target, struct rank *rank, const struct rr *rr,
                        GError **error);

/* Opens the target, and restores or streams any omitted payloads, so that it replays alone. */
bool replay_prepare(struct replay_target *target, struct rank *rank, const struct rr *rr,
                    GError **error);

/* Replays the whole trace. Fails if the replay diverges or stops making progress. */
bool replay_run_to_end(struct replay_target *target, GError **error);

/* Whether rr's `output` shows that it replayed every event before the kill that ends the trace. */
bool has_missed_only_final_kill(const struct replay_target *target, const char *output);

/* The fraction of the events that replay_run_to_end has replayed, less than 1. */
double replay_get_progress(const struct replay_target *target);

/* The bytes that a replay of `rank` needs, without checkpoints. */
uint64_t estimate_replay_memory(const struct rank *rank);

/* Maps the recorded path of each program and library to the path of the file that replay uses. */
GHashTable *list_code_files(const struct rank *rank);
