/* Detects a running job that cannot make progress. An uncertain case is not reported as a hang. */
#pragma once

#include "recording/recording.h"

/* Set `directory`, and zero the other members. */
struct hang_monitor {
    const char *directory;
    int idle_seconds; /* output: for how long no rank has begun or ended an MPI call */
    int active_rank;  /* output: a rank that may nevertheless be working, or -1 */

    GArray *samples;     /* the previous struct rank_sample of each rank */
    int stalled_seconds; /* for how long no rank has shown any activity */
    double next_sample_time;
};

/* Returns whether the job is hung. Call it at least once a second. */
bool hang_monitor_poll(struct hang_monitor *monitor);

void hang_monitor_clear(struct hang_monitor *monitor);
