/* The memory that a one-sided call accesses in its target's window, and when it may do so. */
#pragma once

#include "analysis/arguments.h"

struct window_access {
    struct call_id call;
    int target;           /* a rank of the recording, or a PEER_ value */
    int64_t displacement; /* as passed */
    struct buffer buffer; /* in the target's memory; if !is_located, relative to address 0 */
    bool is_located;      /* the journals have the arguments and the target's window */
    bool reads, writes;   /* the target's memory */
    bool is_atomic;       /* MPI_Accumulate and its variants */
    bool is_conditional;  /* MPI_Compare_and_swap */
    uint32_t reduction;   /* enum reduction */

    /* The origin's calls that complete it, or 0. MPI_Win_complete and MPI_Win_fence count as both.
     */
    uint32_t local_completion, remote_completion;
};

/* `id` is a call of KIND_ONE_SIDED. */
struct window_access get_window_access(const struct analysis *analysis, struct call_id id);

/*
 * The access happens after the target's call `first` began, and before its call `last` returned.
 * `last` is UINT32_MAX if nothing orders the access before a call of the target.
 */
struct call_interval {
    uint32_t first, last;
};

/* The synchronisation between an origin and a target on one window. Creating it reads all of the
 * origin's calls. */
struct access_order *access_order_new(struct analysis *analysis, uint32_t window, int origin,
                                      int target);
void access_order_free(struct access_order *order);
struct call_interval access_order_get_interval(const struct access_order *order,
                                               const struct window_access *access);
