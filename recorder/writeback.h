/*
 * A rank can write its logs at gigabytes per second. In the page cache they would evict the job's
 * own files, and in a virtual machine the first access to a page costs more than the copy into it.
 * So a thread writes the logs to disk as they grow, and the kernel reuses their pages.
 */
#pragma once

#include <glib.h>

struct writeback *writeback_start(const char *trace);

/* Call after the rank exits. Returns the logs' digests by name, which avoids rereading them. */
GHashTable *writeback_stop(struct writeback *writeback);

/* Call it when a log may have grown. Otherwise the thread does not access the file system. */
void writeback_request_pass(struct writeback *writeback);
