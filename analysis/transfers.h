/* A call's messages, whether it starts them or completes them. */
#pragma once

#include "analysis/analysis.h"

static inline uint32_t count_transfers(const struct call *call)
{
    return call->transfers + call->completions;
}

/* `index` covers the transfers that `call` started, followed by those that it completed. */
static inline struct transfer get_transfer_at(struct analysis *analysis, const struct call *call,
                                              uint32_t index)
{
    return index < call->transfers
               ? analysis_get_transfer(analysis, call->id, index)
               : analysis_get_completion(analysis, call->id, index - call->transfers);
}

/* Whether `transfer` is a receive with a known send, and `call` completes it. */
static inline bool is_transfer_received_in(const struct transfer *transfer, const struct call *call)
{
    return transfer->direction == DIRECTION_RECEIVE && transfer->pairing == PAIRING_EXACT &&
           transfer->completed_by == call->id.number;
}
