/* Selects, from each rank's first difference between two runs, the one that the others follow. */
#pragma once

#include "analysis/value_comparison.h"

enum difference_kind {
    DIFFERENCE_NONE,
    DIFFERENCE_MATCH,    /* only a wildcard's match: all messages are equal */
    DIFFERENCE_SEQUENCE, /* the calls, or their arguments */
    DIFFERENCE_VALUE,
};

struct rank_difference {
    int rank;
    enum difference_kind kind;
    uint32_t calls[RUN_COUNT];          /* 0 if the rank made no more calls in that run */
    struct message messages[RUN_COUNT]; /* moment.call is 0 if the call has no such message */
    struct value_difference values;
    struct order_difference order; /* an earlier one on this rank, or none */
    bool is_order_recent;          /* the rank sent no message between that and this difference */
};

/*
 * Returns the earliest difference whose rank had received nothing that another rank sent after its
 * own difference. NULL if there is none.
 */
const struct rank_difference *
find_first_difference(struct analysis *const analyses[RUN_COUNT],
                      const struct recording *const recordings[RUN_COUNT],
                      const struct rank_difference *differences, size_t count);

/*
 * Of `calls`, which are on distinct ranks, the index of the first whose rank had received nothing
 * that another rank sent in or after its own; 0 if there is none.
 */
size_t find_independent_call(struct analysis *analysis, const struct call_id *calls, size_t count);
