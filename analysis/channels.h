/*
 * A channel is the messages from one rank to another with one context and tag. MPI delivers those
 * in order, so the n-th posted receive matches the n-th send.
 */
#pragma once

#include "analysis/index.h"

struct channel_end {
    struct journal *journal; /* NULL if that side is not known */
    const uint32_t *transfers;
    uint32_t count;
};

struct channel {
    struct channel_end sends, receives;
    uint32_t delivered; /* receives that have matched a message */
    /* The unresolved receives that may have consumed one of its messages: count and first. */
    uint32_t unresolved, first_unresolved;
    bool unordered; /* due to threads, an info hint, or a possibly cancelled send */
};

/* Sorts a journal's transfers into channels. */
void channels_sort(struct journal *journal);

/* The channel of `route` and `tag`, neither of which may be a wildcard. */
struct channel get_channel(struct analysis *analysis, struct journal *journal, uint32_t route,
                           int tag);

/* Whether the source and tag of `receive` match messages with this `route` and `tag`. */
bool is_matching_receive(const struct journal *journal, uint32_t receive, struct route route,
                         int tag);

/* The transfers that may match a given transfer. */
struct match_range {
    enum pairing pairing;
    struct channel_end candidates;
};

struct match_range find_matches(struct analysis *analysis, struct journal *journal,
                                uint32_t transfer);
