/* The calls on other ranks that are the source or destination of a call's data. */
#pragma once

#include "analysis/collectives.h"
#include "analysis/transfers.h"

struct partners {
    struct call_id *calls; /* the caller frees it */
    size_t count;
    bool communicates; /* the call transfers data in the requested direction */
    bool ambiguous;    /* some of `calls` are only candidates */
};

/* `side` is the direction of call `id` itself: DIRECTION_RECEIVE returns its senders. */
struct partners find_partner_calls(struct analysis *analysis, struct call_id id,
                                   enum direction side);
