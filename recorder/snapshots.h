/* Collects a running rank's snapshots (recording/snapshots.h). */
#pragma once

#include "recording/recording.h"
#include "recording/snapshots.h"

struct snapshot_collector {
    const struct rank *rank;
    struct snapshots snapshots;
    bool has_exited;         /* the rank's process has called exit_group */
    double next_sample_time; /* of its memory usage */
    uint64_t saved_resident;
};

void collector_init(struct snapshot_collector *collector, const struct rank *rank);

/* Unwinds the thread, if it belongs to the rank's MPI process. rr waits until this returns. */
void collector_handle_stop(struct snapshot_collector *collector, const struct thread_stop *stop);

/* To be called when MPI_Init returns, and then periodically. */
void collector_start_sampling(struct snapshot_collector *collector);
void collector_poll(struct snapshot_collector *collector);

/* To be called before the first signal that stops the rank is delivered. */
void collector_read_system_call(struct snapshot_collector *collector);
