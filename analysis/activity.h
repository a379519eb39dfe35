/* Classifies what a rank is doing: for a running job each second, and for a recording at its end.
 */
#pragma once

#include <stdbool.h>

enum state {
    STATE_UNKNOWN,  /* it has no recording, or cannot be observed */
    STATE_FAILED,   /* independently of other ranks; set by find_failure */
    STATE_FINISHED, /* after MPI_Finalize */
    STATE_WAITING,  /* in a call, or polling */
    STATE_BUSY,     /* outside MPI */
    STATE_RUNNING,  /* it made progress in the last interval */
};

struct activity {
    bool is_observed, has_finished, has_progressed, is_in_call, is_polling;
};

static inline enum state classify_activity(struct activity activity)
{
    if (activity.has_finished)
        return STATE_FINISHED;
    if (!activity.is_observed)
        return STATE_UNKNOWN;
    if (activity.has_progressed)
        return STATE_RUNNING;
    return activity.is_in_call || activity.is_polling ? STATE_WAITING : STATE_BUSY;
}
