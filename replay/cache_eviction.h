/*
 * Reading large payload logs fills the page cache just as writing them does (recorder/writeback.h).
 * So during a pass over a whole recording, a thread evicts the pages that the pass has read.
 */
#pragma once

#include "recording/recording.h"

/* The thread runs until the process exits. */
void cache_eviction_start(const struct recording *recording);
