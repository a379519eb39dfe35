/* Traces a value that differs between two runs back to the operation that made it differ. */
#pragma once

#include "replay/comparison.h"
#include "replay/origin.h"

struct difference_origin {
    /*
     * Where the search ended in each run. Their `store` is NULL. With different rank counts only
     * the second run is searched, up to the first computation, and the first's `steps` is NULL.
     */
    struct origin runs[RUN_COUNT];
    struct value values[RUN_COUNT]; /* that were traced last */
    int cause_run;            /* the one that has an additional operation, or else the second */
    bool is_within_tolerance; /* the last operation's operands differ, but by too little */
};

/* comparison->first is a DIFFERENCE_VALUE. Frees all replays of the comparison's engines. */
bool trace_difference(const struct comparison *comparison, struct difference_origin *result,
                      GError **error);
