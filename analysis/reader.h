/* The state of the pass over one journal. */
#pragma once

#include "analysis/requests.h"

struct thread {
    ARRAY(uint32_t) open_calls, polls; /* `polls`: the empty polls since any other call */
    uint32_t unlisted_count; /* the size of journal->unlisted_calls after the thread's last */
};

struct reader {
    struct journal *journal;
    struct requests requests;
    ARRAY(struct thread) threads;
    struct thread *thread;
    uint32_t offset, call; /* the current record, and the call that it belongs to */
    uint32_t last_poll;
    /* Partitioned requests: their count for each route and tag, and each one's number by call. */
    GHashTable *partitioned_counts, *partitioned_numbers;
    bool is_damaged;
};

/* Unless `condition` holds, marks the journal as damaged and returns from the calling function. */
#define REQUIRE(reader, condition)                                                                 \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            (reader)->is_damaged = true;                                                           \
            return;                                                                                \
        }                                                                                          \
    } while (0)

/* The innermost call in progress, or 0. */
static inline uint32_t get_open_call(const struct thread *thread)
{
    return thread->open_calls.count ? thread->open_calls.items[thread->open_calls.count - 1] : 0;
}

/* definitions.c: reads the current record, which has a payload. Skips one of an unknown type. */
void read_definition(struct reader *reader, struct record record);
