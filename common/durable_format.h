/*
 * DURABLE_FILE holds what rr has not yet written to its trace. rr/preload/durable.c writes it
 * through a shared mapping, so it survives SIGKILL, and rr/recovery.c completes the trace from it.
 */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define DURABLE_FILE "rrmpi-unwritten"
#define DURABLE_MAGIC 0x31425255444d5252 /* "RRMDURB1" */

/* For rr only. If the first is set, the trace is made durable. */
#define ENV_DURABLE "_RRMPI_DURABLE"
#define ENV_SUPERVISOR_PID "_RRMPI_SUPERVISOR_PID"

/* rr queues this for its supervisor, with the number of a signal that it received as the value. */
#define SIGNAL_REPORT SIGRTMAX

enum { STREAM_EVENTS, STREAM_DATA, STREAM_MMAPS, STREAM_TASKS, STREAM_COUNT };
#define STREAM_NAMES                                                                               \
    {                                                                                              \
        "events", "data", "mmaps", "tasks"                                                         \
    }

enum {
    SNAPSHOT_INTERVAL_US = 100000,
    /* A failing rank waits this long, so that every other rank's buffered calls are saved first. */
    FAILURE_DELAY_US = 5 * SNAPSHOT_INTERVAL_US / 2,
};

/* A copy of the running thread's system call buffer, which rr has not yet flushed. */
struct syscall_snapshot {
    _Atomic uint64_t size; /* of `buffer`; 0 while the other fields change */
    uint64_t events_size;  /* the snapshot is valid while the events stream has this size */
    uint64_t address;      /* of the buffer, in the thread */
    double time;           /* CLOCK_MONOTONIC, as in rr's events */
    uint32_t tid, has_mprotect_records;
    uint8_t mprotect_records[1000 * 24];
    uint32_t buffer[(1 << 20) / sizeof(uint32_t)]; /* a header, then the records */
};

enum { SYSCALL_BUFFER_HEADER_SIZE = 32 };

/* The start of the file. The streams' ring buffers follow. */
struct durable_state {
    _Atomic uint64_t magic; /* set once there is a header */
    /* The low bit selects the valid row of uncompressed sizes, so one store commits all streams. */
    _Atomic uint64_t generation;
    uint64_t stream_sizes[2][STREAM_COUNT];
    uint64_t ring_offsets[STREAM_COUNT], ring_sizes[STREAM_COUNT];

    /* In seconds since 1970: when rr last ran, and when it last saved a system call. */
    double alive_time, progress_time;
    /* The wait status of the process that rr started, or -1. It is final once that is reaped. */
    _Atomic int32_t status, is_reaped;
    int32_t crashed_pid, crash_signal; /* the last tracee to crash */
    int32_t write_error;               /* the errno with which a write to a stream failed */
    int32_t is_closed;                 /* rr has recorded its last event */
    /* A detached rr keeps running its tracees, and no longer changes the streams or this file. */
    _Atomic int32_t is_detach_requested, is_detached;

    uint64_t header_size;
    uint8_t header[64 << 10];
    struct syscall_snapshot snapshot;
};
