/*
 * Vector clocks, with a component only for each rank whose order matters. A clock may show a call
 * as preceding although it does not, which hides a race but never invents one.
 */
#pragma once

#include "analysis/check/checker.h"

struct vector_clock {
    const GHashTable *columns; /* from a rank to its index in `calls`, + 1 */
    uint32_t *calls;
};

/* The last call of `rank` that is known to have begun. UINT32_MAX if it has no component. */
static inline uint32_t get_known_call(const struct vector_clock *clock, int rank)
{
    uint32_t number = int_map_get((GHashTable *)clock->columns, rank);

    return number ? clock->calls[number - 1] : UINT32_MAX;
}
