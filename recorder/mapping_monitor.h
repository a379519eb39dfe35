/* The supervisor's part of the guard: monitors a rank's mappings from outside the recording. */
#pragma once

#include "common/supervisor_message.h"
#include "recording/metadata.h"

struct monitor {
    struct rank_metadata *metadata; /* each printed report is added to its unsafe_reports */
    int rank, inotify_fd;           /* -1 if there is no instance */
    bool has_requested_inotify;
    pid_t rr, mpi_process;
    GPtrArray *files; /* of struct monitored_file */
    double next_scan, interval, scan_duration;
};

/* Set `metadata`, `rank` and `rr` first, and zero the other fields. */
void monitor_start(struct monitor *monitor);

/* Handles SUPERVISOR_MAPPED, SUPERVISOR_OPENED, SUPERVISOR_UNSAFE and SUPERVISOR_MPI. */
void monitor_handle_message(struct monitor *monitor, pid_t pid,
                            const struct supervisor_message *message);

/* Call several times a second, after handling all pending messages. */
void monitor_poll(struct monitor *monitor);
