/*
 * A rank's children may outlive it, as they do unrecorded, and some never exit. rr must keep
 * tracing them, so it is detached from the trace, which ends with the rank.
 */
#pragma once

#include "rr/recovery.h"

struct background {
    pid_t rr;
    struct durable_file file;
    double exit_time; /* when the process that rr started was first seen to have exited */
};

/* Call it periodically. Returns true once rr is detached. */
bool background_poll(struct background *background, const struct rank *rank);

/*
 * Call it once rr has exited or is detached. Returns the wait status of the process that rr
 * started, if that is known, and otherwise `rr_status`.
 */
int background_get_status(struct background *background, const struct rank *rank, int rr_status);
