/* Decides whether a rank's peers may rely on its replay. */
#include "recorder/omission.h"

#include <sys/resource.h>
#include <unistd.h>

#include "common/mappings.h"
#include "recording/payloads.h"
#include "rr/counter.h"

/* The guard scans only periodically for mappings that bypassed the shim's hooks. */
static bool has_shared_memory(pid_t pid)
{
    g_autoptr(FILE) maps = mappings_open(pid);
    struct mapping mapping;

    while (maps && mappings_read_next(maps, &mapping))
        if (mapping_needs_monitoring(&mapping) &&
            mapping_find_foreign_writer(&mapping, get_tracer_pid(pid)))
            return true;
    return false;
}

bool omission_is_safe(const struct rank *rank, pid_t pid)
{
    struct counter_probe counter = probe_counter();

    return rank->metadata.is_durable > 0 && !is_counter_unreliable(&counter, rank->metadata.mode) &&
           !*rank->metadata.unsafe_reports && !has_shared_memory(pid);
}

void omission_poll(const struct rank *rank, bool *is_vetoed)
{
    if (!*is_vetoed && *rank->metadata.unsafe_reports) {
        veto_send_log(rank->trace);
        *is_vetoed = true;
    }
}

void omission_finish(struct rank_reservation *reservation)
{
    struct rank_metadata *metadata = &reservation->rank.metadata;
    g_autofree char *counter =
        g_strdup_printf("%s/" HOST_COUNTER_PREFIX "%s", reservation->directory, metadata->host);
    g_autofree char *streams = g_build_filename(reservation->directory, STREAMS_DIRECTORY, NULL);
    struct rusage usage;

    unlink(counter);
    rmdir(streams);
    if (getrusage(RUSAGE_CHILDREN, &usage) == 0)
        metadata->max_resident_size = (int64_t)usage.ru_maxrss << 10;
}
