/* Determines from the journals which bytes of which ranks a call delivers to a memory range. */
#pragma once

#include "analysis/datatypes.h"
#include "analysis/one_sided.h"

enum flow_kind {
    FLOW_COPY,        /* one source */
    FLOW_REDUCTION,   /* a source for each contribution, in rank order */
    FLOW_WINDOW_READ, /* one source, in the target's window */
    FLOW_FILE_READ,
    FLOW_AMBIGUOUS_SENDER,
    FLOW_SENDER_NOT_RECORDED,
    FLOW_UNKNOWN_LAYOUT, /* it has a source, with no address, if the sender is known */
};

struct flow_source {
    struct call_id call; /* number 0 if it is not recorded, and for FLOW_WINDOW_READ */
    /* The memory holds the value as this call of that rank begins. It differs from `call` only for
     * a partitioned send. */
    uint32_t ready_call;
    uint64_t address;      /* 0 if it is not known */
    int64_t buffer_offset; /* of `address` from the start of the call's buffer, for display */
};

struct flow {
    enum flow_kind kind;
    struct call_id call;   /* that started the operation */
    uint32_t completed_by; /* 0 if no call did */
    bool is_certain;       /* false if the operation may not have written the range */

    /* The first part of the range that it writes and that is consecutive in every source. */
    uint64_t address;
    size_t size;
    int64_t buffer_offset;
    const struct basic_type *type; /* NULL if it is not known */
    uint32_t reduction;            /* enum reduction */
    ARRAY(struct flow_source) sources;
};

/*
 * Whether a receive, collective, one-sided read or file read that call `id` started writes any of
 * the `size` bytes at `address`. If so, the caller frees flow->sources with array_free.
 */
bool find_flow(struct analysis *analysis, struct call_id id, uint64_t address, size_t size,
               struct flow *flow);

/* A one-sided write to a rank's window. The calls in `flow` are the origin's. */
struct window_write {
    struct flow flow;
    struct call_interval interval; /* in the target's calls */
};

typedef ARRAY(struct window_write) window_writes;

/*
 * The one-sided writes to that range of `rank` that may be the last when its call `begun` has begun
 * and its call `returned` has returned. Omits those that were complete when call `since` returned.
 */
window_writes find_window_writes(struct analysis *analysis, int rank, uint64_t address, size_t size,
                                 uint32_t since, uint32_t returned, uint32_t begun);
void window_writes_clear(window_writes *writes);
