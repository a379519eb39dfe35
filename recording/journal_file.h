/* Compresses the segments of a journal, and joins them for reading (common/journal_format.h). */
#pragma once

#include "support/support.h"

/*
 * Appends segment `number` of the journal in `trace` to its compressed file, and removes it. All
 * earlier segments must have been compressed. After a failure, the journal is as it was.
 */
bool journal_compress_segment(const char *trace, unsigned number);

/*
 * Returns a descriptor of the whole journal that starts with the file at `path`, or -1. For a long
 * journal, it refers to a nameless temporary file.
 */
int journal_open_joined(const char *path, GError **error);
