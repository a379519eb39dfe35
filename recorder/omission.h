/* The supervisor's part of omitting payloads: it tells the shim whether its replay is reliable. */
#pragma once

#include "recording/job.h"

/* Answers SUPERVISOR_SEND_LOG from the process `pid`. */
bool omission_is_safe(const struct rank *rank, pid_t pid);

/* Passes a later report of the guard to the shim. `*is_vetoed` starts as false. */
void omission_poll(const struct rank *rank, bool *is_vetoed);

/* Call once rr has been reaped. Removes the shim's temporary files, and stores the peak memory. */
void omission_finish(struct rank_reservation *reservation);
