/* A file grows either by system calls that write, or by page faults in its mapping. */
#include "recorder/trace_growth.h"

#include "recorder/proc_files.h"
#include "rr/disk_space.h"
#include "support/support.h"

enum {
    MIN_FAULT_COUNT = 128,      /* a rank that waits in MPI causes a few in a second */
    MAX_INTERVAL_SECONDS = 120, /* for the logs of the rank's other processes */
    MINOR_FAULTS_FIELD = 10,
};

static uint64_t read_written_size(pid_t pid)
{
    g_autofree char *io = read_proc_file(pid, "io");

    return parse_status_field(io, "wchar:");
}

bool trace_may_have_grown(struct trace_growth *previous, pid_t rr, pid_t mpi_pid)
{
    struct trace_growth current = {
        read_written_size(rr) + (mpi_pid ? read_written_size(mpi_pid) : 0),
        mpi_pid ? read_stat_field(mpi_pid, MINOR_FAULTS_FIELD) : 0, get_monotonic_seconds()};

    /* The size is 0 if the kernel has no I/O accounting. */
    if (current.written_size && current.written_size - previous->written_size < RESERVE_STEP_SIZE &&
        current.fault_count - previous->fault_count < MIN_FAULT_COUNT &&
        current.time < previous->time + MAX_INTERVAL_SECONDS)
        return false;
    *previous = current;
    return true;
}
