/* Reads each rank's contribution to one element of a reduction, and selects the one to follow. */
#pragma once

#include "analysis/values.h"
#include "replay/delivery.h"
#include "replay/value.h"

struct contribution {
    int rank;
    struct value value; /* of size 0 if it was not read */
};

enum selection {
    SELECTED_NONE,
    SELECTED_CHOSEN,
    SELECTED_NON_FINITE,
    SELECTED_RESULT,
    SELECTED_EXTREME
};

struct reduction_inputs {
    ARRAY(struct contribution) list; /* parallel to the flow's sources */
    const struct basic_type *type;
    enum selection selection;
    uint32_t selected; /* an index into `list` */
};

/* Describes one contribution. Its class is BASIC_BYTES unless it is a whole value. */
struct value_run describe_contribution(const struct reduction_inputs *inputs,
                                       const struct value *value);

/*
 * Replays the contributors of `flow`, whose result is `result`. `chosen_rank` may be PEER_NONE.
 * With `stops_at_nan`, it reads no contributions after the first NaN.
 */
bool read_contributions(struct replay_engine *engine, const struct flow *flow,
                        const struct value *result, int chosen_rank, bool stops_at_nan,
                        struct reduction_inputs *inputs, GError **error);
