/*
 * Detects through /proc that a rank's files may have grown. The supervisor examines them only then,
 * because on a cluster each open or stat is a request to a metadata server that all ranks share.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The values when trace_may_have_grown last returned true. Zero it first. */
struct trace_growth {
    uint64_t written_size, fault_count;
    double time;
};

/* `mpi_pid` is 0 until a process has called MPI. */
bool trace_may_have_grown(struct trace_growth *previous, pid_t rr, pid_t mpi_pid);
