/* Examines one rank's sampled buffers in a replay. It uses no analysis, so ranks run in parallel.
 */
#pragma once

#include "analysis/check/samples.h"
#include "replay/allocations.h"

enum buffer_fault {
    FAULT_NONE,
    FAULT_OVERRUN,          /* of `allocation` */
    FAULT_VARIABLE_OVERRUN, /* of its variable */
    FAULT_UNMAPPED_START,
    FAULT_UNMAPPED_END,
    FAULT_UNALLOCATED,
    FAULT_MODIFIED,
    FAULT_FREED,
    FAULT_RETURNED, /* the function whose frame held the buffer */
};

struct buffer_sample {
    struct buffer_use use;
    uint32_t site;
    run_list runs;
    uint64_t low, high;
    bool has_basic_type; /* a derived one may cover several variables */

    /* The results. */
    enum buffer_fault start_fault, pending_fault;
    uint32_t detected_at; /* the call at which a buffer was found to be freed */
    struct allocation allocation;
    GArray *store_frames; /* the stack of the store that caused `pending_fault`, or NULL */

    /* Private to buffer_samples.c. */
    struct allocation_guards guards;
    bool has_started;
    uint8_t *snapshot;
    uint32_t snapshot_call;
    uint64_t changed_address;
    uint32_t changed_after, changed_before; /* calls */
};

/* In the order in which they happen within one call. */
enum sample_action { SAMPLE_COMPARE, SAMPLE_END, SAMPLE_START, SAMPLE_SNAPSHOT };

/* SAMPLE_SNAPSHOT happens as `call` returns, and the other actions as it begins. */
struct sample_event {
    uint32_t call;
    enum sample_action action;
    struct buffer_sample *sample;
};

struct rank_check {
    struct recording view; /* of this rank alone */
    struct replay_engine engine;
    ARRAY(struct buffer_sample) samples;
    ARRAY(struct sample_event) events; /* by call and action */
    GError *error;
};

void examine_samples(struct rank_check *check);
