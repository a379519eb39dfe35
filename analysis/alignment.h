/*
 * Pairs the calls of one rank in two runs, from the journals. Only calls that send data or are
 * collective must correspond: the number of waits, probes and polls depends on timing. Once
 * receives have matched or completed in another order, the sends that answer them may be reordered
 * too.
 */
#pragma once

#include "analysis/messages.h"

enum { RUN_COUNT = 2 };

/* Corresponding receives that matched different sends, or completed in a different order. */
struct order_difference {
    uint32_t calls[RUN_COUNT], indices[RUN_COUNT]; /* of the transfers; 0 if there is none */
    uint32_t completed_by;                         /* in the first run */
    bool is_wildcard;
};

struct receive_entry {
    uint32_t call, index, completed_by;
    int peer, tag;
    bool is_wildcard;
};

/* Receives of one run that have no counterpart yet. */
struct receive_queue {
    ARRAY(struct receive_entry) entries;
    uint32_t first;
};

struct aligned_run {
    struct analysis *analysis;
    int world_size;
    struct call call;      /* the current one; its number is 0 if the rank made no more */
    message_list messages; /* of that call; the same number in both runs, unless they mismatch */
    /* Private to alignment.c: */
    uint32_t last_visited;
    struct receive_queue started, completed;
    struct receive_entry last_probe;
};

/* The client sets `rank`, `compares_results` and each run's `analysis`, and zeroes the rest. */
struct alignment {
    int rank;
    /* Pair only the results of reductions and broadcasts on all ranks, for different rank counts.
     */
    bool compares_results;
    struct aligned_run runs[RUN_COUNT];

    bool is_mismatch;       /* the current calls do not correspond */
    uint32_t message_index; /* in a mismatch, of the first message whose arguments differ */
    uint64_t skipped_count; /* results that this rank lacks, or that have different sizes */
    struct order_difference first_wildcard, first_order;
    struct order_difference recent_order; /* the first since the rank's previous message */
    /* Private to alignment.c: */
    ARRAY(uint32_t) deferred_calls; /* of the second run: passed, but not yet paired */
    uint32_t reordered_count;
};

/* Moves to the next pair of calls that has messages. Returns false at a mismatch, or at the end. */
bool alignment_advance(struct alignment *alignment);
void alignment_clear(struct alignment *alignment);

/* The size of the largest communicator of `rank`. */
int get_world_size(const struct analysis *analysis, int rank);
