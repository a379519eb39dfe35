/* The evidence for a verdict, and the passes that collect it. */
#pragma once

#include "analysis/activity.h"
#include "analysis/arguments.h"
#include "analysis/causes.h"

/* The state of a rank when the job ended. */
struct rank_state {
    int rank;
    enum state state;
    uint32_t call;  /* the call in progress, or else the last; 0 if it made none */
    double seconds; /* since its last progress */
    bool is_culprit, threaded;

    /* The ranks that `call` was waiting for: all of them, or any one if `awaits_any`. */
    const int *awaited;
    size_t awaited_count;
    bool awaits_any, has_transfer;
    struct transfer transfer;
};

enum near_miss { MISS_NONE, MISS_TAG, MISS_COMMUNICATOR, MISS_SOURCE, MISS_DESTINATION };

/* The first of a channel's `count` unreceived messages. `receive` differs only in field `miss`. */
struct unmatched_send {
    struct transfer send, receive;
    uint32_t count;
    enum near_miss miss;
};

enum { MAX_UNMATCHED_SENDS = 64 };

struct findings {
    struct rank_state *rank_states; /* parallel to recording->ranks */
    size_t count;

    ARRAY(struct unmatched_send) unmatched_sends; /* near misses first */
    uint64_t unmatched_send_count;                /* of messages, listed or not */

    /* The first mismatched collective: each member's call, and the ranks outside the majority. */
    ARRAY(struct call_id) mismatch;
    rank_set mismatched_ranks;
    const char *mismatched_property; /* "function", "root" or "size" */

    int signal;         /* that terminated the first rank to fail */
    uint32_t exit_site; /* where that rank called exit */

    cause_list causes; /* primary ones first */
};

/* Returns a new string, "rank 3" or "ranks 0-2,5", truncated if long. `ranks` is ascending. */
char *format_rank_phrase(const int *ranks, size_t count);

/* The declarations below are internal to analysis/. */
struct journal;
struct unmatched_index;

/* Sets diagnosis->culprits from the rank states. Returns their format_rank_phrase. */
char *collect_culprits(struct diagnosis *diagnosis);

/* If a journal is unreadable, makes the verdict unknown, with no culprit, and returns true. */
bool report_unknown_cause(const struct analysis *analysis, struct diagnosis *diagnosis);

/* The earliest time at which a rank was stopped externally, or infinity. */
double get_first_stop_time(const struct analysis *analysis);

/* These return whether they determined the verdict, in which case they mark the culprits. */
bool find_failure(struct analysis *analysis, struct diagnosis *diagnosis);
bool find_hang(struct analysis *analysis, struct diagnosis *diagnosis,
               const struct unmatched_index *unmatched);

void find_mismatch(struct analysis *analysis, struct findings *findings);

/* Describes a collective that only some members called. Returns a new string, or NULL. */
char *describe_missing_collective(struct analysis *analysis);

/* Makes findings->mismatched_ranks the only culprits, and sets the summary. */
void report_mismatch(struct analysis *analysis, struct diagnosis *diagnosis);

/* Indexes the messages that were never received. */
struct unmatched_index *find_unmatched_sends(struct analysis *analysis);

/* Whether an unmatched send is assigned to the wildcard `receive` or probe, or would match it. */
bool has_pending_send(const struct unmatched_index *unmatched, const struct journal *journal,
                      uint32_t receive);

/* Lists the unmatched sends in `findings`, whose rank_states give the blocked receives. */
void report_unmatched_sends(const struct unmatched_index *unmatched, struct findings *findings);
