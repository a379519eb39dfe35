/* The checks of `rrmpi check` that need a replay: of buffers against the memory that holds them. */
#pragma once

#include "analysis/check/check.h"

/*
 * Starts threads that replay each rank up to its last sample. They do not use the analysis.
 * `samples` is parallel to recording->ranks. Returns NULL, and adds to report->skipped, without rr.
 */
struct buffer_check *buffer_check_start(struct check_report *report, struct recording *recording,
                                        const struct rank_samples *samples,
                                        progress_callback *on_progress);

/* Waits for the replays, adds their findings and failures to the report, and frees `check`. */
void buffer_check_finish(struct buffer_check *check);
