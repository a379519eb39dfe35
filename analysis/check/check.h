/* Finds a job's MPI errors in its journals, in time that is linear in the number of calls. */
#pragma once

#include "analysis/check/report.h"
#include "analysis/check/samples.h"

/*
 * Checks each rank by itself. `samples` is NULL, or has a zeroed element for each rank, which
 * receives what to replay.
 */
struct checker *check_ranks(struct check_report *report, struct rank_samples *samples);

/* Checks the ranks against each other, and frees `checker`. */
void check_job(struct checker *checker);
