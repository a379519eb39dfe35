/* Finds error reports in a rank's output. */
#pragma once

#include "analysis/verdict.h"

/* These add a cause to `diagnosis` if the output of `rank` has such a report. */
void find_sanitizer_report(struct analysis *analysis, struct diagnosis *diagnosis, int rank,
                           bool is_culprit);
void find_python_traceback(struct analysis *analysis, struct diagnosis *diagnosis, int rank);
void find_uncaught_exception(struct analysis *analysis, struct diagnosis *diagnosis, int rank);

/*
 * Returns up to `capacity` lines of the output of `rank`: those of a sanitizer's report, or else
 * the last that are neither empty nor part of a native backtrace.
 */
GStrv select_output_lines(struct analysis *analysis, int rank, size_t capacity);
