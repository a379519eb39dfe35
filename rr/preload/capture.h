/* While recording, takes the fingerprint of a stopped thread. */
#pragma once

#include "rr/preload/position.h"

/* Copies the pages that the thread is likely to write, so that capture_position sees changes. */
void capture_baseline(pid_t thread);

/*
 * Appends the thread's position to the trace, and sets its tag. With `has_baseline`, only words
 * that changed since capture_baseline are witnesses.
 */
void capture_position(pid_t thread, const struct address_space *space, bool has_baseline);
