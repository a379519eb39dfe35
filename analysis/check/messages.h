/* Checks of point-to-point messages. */
#pragma once

#include "analysis/check/clocks.h"

/* The last completed wildcard receive for each rank, communicator and tag. */
struct wildcard_history {
    ARRAY(struct wildcard_receive) receives;
    GHashTable *numbers;
};

/* `clock` is that of the transfer's rank, as the transfer starts. */
void check_started_transfer(struct checker *checker, const struct transfer *transfer,
                            const struct vector_clock *clock);

/* `receive` is an exactly paired receive or probe that completes. */
void check_wildcard_race(struct checker *checker, struct wildcard_history *history,
                         const struct transfer *receive, const struct vector_clock *sender_clock);

/* The traits of the call that has the arguments of `transfer`. */
uint32_t get_transfer_traits(const struct analysis *analysis, const struct transfer *transfer);
