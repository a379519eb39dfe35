/* The ranks that a blocked call was waiting for. */
#pragma once

#include "analysis/findings.h"
#include "analysis/index.h"

/* An operation that all of `ranks`, or any one of them if `any`, have yet to perform. */
struct dependency {
    const int *ranks;
    uint32_t count;
    bool any;
    uint32_t transfer; /* or 0 */
    uint64_t instance; /* equal for all participants in one collective; otherwise 0 */
    bool is_tentative; /* the operation may already be complete without it */
};

/* A call returns once all its dependencies are satisfied, or one if `any`. It may have none. */
struct wait {
    uint32_t call;
    bool any;
    ARRAY(struct dependency) dependencies;
};

struct dependency_finder {
    struct analysis *analysis;
    const struct unmatched_index *unmatched;
    ARRAY(rank_set) absent_ranks; /* of each collective instance */
    GHashTable *instance_numbers;
};

struct wait find_dependencies(struct dependency_finder *finder, struct journal *journal,
                              const struct last_call *last);
