/* The content of `rrmpi explain`'s report, and its text and JSON formatters. */
#pragma once

#include "analysis/findings.h"

/* Ranks that ended in the same state, with the same stack. */
struct rank_group {
    const struct rank_state *first;
    rank_set ranks;
};

struct report {
    const struct recording *recording;
    struct analysis *analysis;
    struct diagnosis diagnosis;
    ARRAY(struct rank_group) groups; /* groups of culprits come first */
    struct stack backtrace;          /* of the rank that failed first */
    const char *backtrace_note;      /* why it is missing, or NULL */
    GStrv output;                    /* that rank's last lines, or NULL */
    ARRAY(struct transfer) received; /* by that rank, newest first */
    char *next_command;              /* suggested to the user, or NULL */
};

static inline struct call_id get_last_call(const struct rank_state *rank_state)
{
    return (struct call_id){rank_state->rank, rank_state->call};
}

/* Indexed by enum near_miss: "tag", "communicator", "source" or "destination". */
extern const char *const near_miss_names[];

void append_report(GString *out, const struct report *report);
json_t *report_to_json(const struct report *report);
