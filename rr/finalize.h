/* Finalization repairs a closed trace, and stores digests of every file that its replay reads. */
#pragma once

#include "recording/recording.h"

/*
 * Sets rank->metadata.digests, in memory only. Can be repeated after an interruption.
 * `known_digests` maps names of files in the trace to their digests, or is NULL.
 */
bool finalize_trace(struct rank *rank, GHashTable *known_digests, GError **error);

/* Saves the rank's metadata and, if that has digests, removes the files that recovery needs. */
bool save_finalized_rank(struct rank *rank, GError **error);

/*
 * Waits until the rank's recording is closed, and verifies its digests, or finalizes it if it has
 * none. Copying, moving or packing the recording does not affect the result.
 */
bool verify_or_finalize_rank(struct rank *rank, GError **error);
