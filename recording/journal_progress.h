/* Reads the header of a running rank's journal from another process, at no cost to the rank. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/call_kinds.h"

/*
 * A rank made no MPI progress between two reads if `word_count` is equal. It is then waiting if
 * `open_call_count` is not 0 or `poll_count` has changed. Otherwise it is executing its own code.
 */
struct journal_progress {
    uint64_t word_count; /* grows as a call begins or returns, except for a repeated empty poll */
    uint64_t poll_count; /* empty polls since word_count last grew */
    uint64_t open_call_count;
    enum call_kind kind; /* of the last call to begin */
    bool is_file_call;   /* that call is MPI-IO, which may be waiting for the disk */
    bool is_threaded;    /* MPI_THREAD_MULTIPLE */
};

/* Returns false until the rank with this trace directory has reached MPI_Init. */
bool journal_progress_read(const char *trace, struct journal_progress *progress);

/* Under rr, reading a clock is a system call, so a supervisor thread timestamps the journal. */
struct sampler *sampler_start(const char *trace);
void sampler_stop(struct sampler *sampler);

/* Call it when the rank has called MPI. Until then, the sampler does not look for the journal. */
void sampler_open_journal(struct sampler *sampler);

/* Like journal_progress_read, but through the sampler's mapping, with no file system operation. */
bool sampler_read_progress(const struct sampler *sampler, struct journal_progress *progress);

/*
 * An entry of TIMES_FILE: the journal grew to `word_count` between `start` and `end`. If it did not
 * grow, the rank polled. A `word_count` of 0 marks the termination of the process.
 */
struct time_sample {
    double start, end;
    uint64_t word_count, checksum;
};

uint64_t compute_sample_checksum(const struct time_sample *sample);
