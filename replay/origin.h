/* Traces a value back through copies, messages and reductions, to what produced it on any rank. */
#pragma once

#include "replay/contributions.h"
#include "replay/operation.h"

/* Why a value cannot be traced further back. */
enum origin_stop_reason {
    ORIGIN_TRACEABLE,
    ORIGIN_AMBIGUOUS_SENDER,
    ORIGIN_AMBIGUOUS_READ,  /* of a window, whose memory had the value at no time or several */
    ORIGIN_AMBIGUOUS_WRITE, /* to a window */
    ORIGIN_SENDER_NOT_RECORDED,
    ORIGIN_UNKNOWN_LAYOUT,
    ORIGIN_REDUCTION, /* no contribution stands out */
    ORIGIN_ACCUMULATION,
    ORIGIN_FILE_READ,
    ORIGIN_SEND_BUFFER_DIFFERS,
    ORIGIN_UNCHANGED,
    ORIGIN_UNSET_VARIABLE,   /* in the frame of stack.frames[0], which has not written it */
    ORIGIN_UNSET_ALLOCATION, /* the stack is that of the malloc */
    ORIGIN_INPUT,            /* from a system call, a mapped file, or parsed text */
    ORIGIN_UNTRACEABLE,      /* an instruction's data flow is not known */
    ORIGIN_MPI_RESULT,       /* MPI stored it, but not as part of a transfer */
    ORIGIN_CONSTANT,
    ORIGIN_COMPUTED,
};

enum origin_step_kind {
    STEP_RECEIVED,
    STEP_SENT,
    STEP_POSSIBLY_RECEIVED,
    STEP_POSSIBLY_SENT,
    STEP_COPIED,
    STEP_COMPUTED, /* from a value that differs between two runs */
    STEP_REDUCED,
};

/* A call that received or sent the value, or a store that copied it. */
struct origin_step {
    struct call_id call; /* only the rank for STEP_COPIED and STEP_COMPUTED */
    enum origin_step_kind kind;
    bool has_offset;
    int64_t offset;                 /* in the call's buffer */
    struct stack stack;             /* for those two */
    struct reduction_inputs inputs; /* for STEP_REDUCED */
};

struct origin_query {
    struct value_location location;
    /* The value is a NaN or an infinity, and is also traced through arithmetic. */
    bool is_non_finite;
    /* The replay is at an instruction that raised SIGFPE, and `location` is its first result. */
    bool is_trapped;
    /* A computed value's origin is that instruction, rather than the store of its result. */
    bool stops_at_operation;
    /* Of the first reduction, the contribution of `chosen_rank` is followed. */
    bool has_chosen_rank;
    int chosen_rank;
};

struct origin {
    GArray *steps; /* of struct origin_step, latest first */
    enum origin_stop_reason stop_reason;
    int rank; /* on which the search ended */
    /* Stopped just after the earliest store of the value on that rank; NULL if it made none. */
    struct replay_process *store;
    /* Of the operation that produced a non-finite value, or else of that store. It may be empty. */
    struct stack stack;
    struct stack unset_stack; /* for ORIGIN_UNSET_VARIABLE and ORIGIN_UNSET_ALLOCATION */
    /* The memory had too many loads to exclude a later store of the same value. */
    bool may_be_stored_again;
    /* These have a NULL name unless the query is non-finite, or stops at a floating-point one: */
    struct operation operation;     /* for ORIGIN_COMPUTED */
    struct operation nan_operation; /* that turned the infinity that was traced into a NaN */
};

/* start_at_call, which leaves checkpoints shortly before call `id`, for a search backwards. */
struct replay_process *start_search_at_call(struct replay_engine *engine, struct call_id id,
                                            GError **error);
/*
 * May move `start`. The caller owns origin->store, which may be `start` itself, and calls
 * origin_clear even after an error.
 */
bool origin_find(struct analysis *analysis, struct replay_process *start,
                 const struct origin_query *query, struct origin *origin, GError **error);
void origin_clear(struct origin *origin);
