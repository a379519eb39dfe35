/* Replays two recordings side by side, and finds the first message of each rank that differs. */
#pragma once

#include "analysis/first_difference.h"
#include "replay/engine.h"

struct comparison_totals {
    uint64_t equal_count;                                 /* of messages */
    uint64_t rounded_count, pointer_count, ignored_count; /* those of them with such differences */
    uint64_t skipped_count;                               /* see struct alignment */
    uint64_t unknown_count; /* messages that could not be read, and ranks with no journal */
    char *unknown_reason;   /* of the first of them, or NULL */
    bool has_completion_order_difference;
};

struct comparison {
    /* Set by the client: */
    struct replay_engine *engines[RUN_COUNT];
    struct analysis *analyses[RUN_COUNT];
    struct value_comparison values;
    progress_callback *on_progress;
    /* Whether the values that call `id` sends may differ. Calls are serialised. It may be NULL. */
    bool (*is_call_ignored)(struct analysis *analysis, struct call_id id, void *context);
    void *context;

    /* Results: */
    int world_sizes[RUN_COUNT]; /* if they differ, see alignment.compares_results */
    ARRAY(struct rank_difference) ranks;
    const struct rank_difference *first; /* NULL if no rank differs */
    struct comparison_totals totals;
};

/* Fails only if no rank has a journal in both recordings. */
bool compare_recordings(struct comparison *comparison, GError **error);
