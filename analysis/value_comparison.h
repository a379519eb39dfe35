/* Compares the packed bytes of two runs' messages, value by value. */
#pragma once

#include "analysis/alignment.h"
#include "analysis/values.h"

/* The client sets the tolerances and `recordings`, and zeroes the rest. Threads may share it. */
struct value_comparison {
    /* Floating-point values are equal if they are within either. With both 0, all bits count. */
    double relative_tolerance, absolute_tolerance;
    const struct recording *recordings[RUN_COUNT];
    /* Private to value_comparison.c: */
    GArray *mapped_ranges[RUN_COUNT];
};

struct value_difference {
    int64_t value_count, different_count;
    int64_t pointer_count; /* values that differ, but are addresses in both runs */
    int64_t rounded_count; /* values that differ, but within the tolerance */
    /* The first different value: */
    int64_t index, offset; /* among the message's values, and in its packed bytes */
    struct value_run run;
    uint8_t values[RUN_COUNT][sizeof(long double)];
};

/* False if no tolerance is set. */
bool are_within_tolerance(const struct value_comparison *comparison, long double first,
                          long double second);
/* `bytes` are the contents in each run of `message`, whose type map is used for both. */
struct value_difference compare_values(struct value_comparison *comparison,
                                       const struct message *message,
                                       const uint8_t *const bytes[RUN_COUNT]);
