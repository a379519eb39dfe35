/* Finds the first NaN or infinity that left a rank, and traces it to what produced it. */
#pragma once

#include "replay/nan_occurrence.h"
#include "replay/origin.h"

struct nan_result {
    bool is_found;
    /* If it is found: */
    struct occurrence occurrence; /* its `process` is NULL */
    struct stack stack;           /* of the occurrence */
    struct origin origin;         /* its `store` is NULL; the caller calls origin_clear */
    uint64_t unread_count;        /* of the messages whose contents are not known */
    bool has_constant_infinity;   /* such as the start value of a minimum, which is no fault */
};

/* Frees all replays of `engine`. `on_progress` is called from the caller's thread. */
bool find_nan(struct analysis *analysis, struct replay_engine *engine,
              progress_callback *on_progress, struct nan_result *result, GError **error);
