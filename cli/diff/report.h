/* The result of `rrmpi diff`, and its two formats. */
#pragma once

#include "replay/difference_origin.h"

struct diff_report {
    struct comparison comparison;
    const char *names[RUN_COUNT];    /* of the recordings, as the user typed them */
    struct difference_origin origin; /* of a DIFFERENCE_VALUE */
    GError *origin_error;
};

/* A difference directly after a different wildcard match is attributed to that match. */
static inline enum difference_kind classify_difference(const struct rank_difference *difference)
{
    return difference->is_order_recent && difference->order.is_wildcard ? DIFFERENCE_MATCH
                                                                        : difference->kind;
}

static inline struct transfer get_order_transfer(const struct diff_report *report, int run)
{
    const struct rank_difference *first = report->comparison.first;

    return analysis_get_transfer(report->comparison.analyses[run],
                                 (struct call_id){first->rank, first->order.calls[run]},
                                 first->order.indices[run]);
}

void print_diff_text(const struct diff_report *report);
void print_diff_json(const struct diff_report *report);
