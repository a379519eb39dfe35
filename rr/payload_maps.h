/* Points the mappings of the shim's trampolines at the files that replay reads in their place. */
#pragma once

#include "recording/payloads.h"
#include "rr/maps.h"

/* Whether `map` is one of those mappings. Their files change, and have their own digests. */
bool map_is_for_trampolines(const struct map *map);

/* Points them at the trace's RESTORED_FILE, which it creates. Idempotent. */
bool finalize_payload_maps(const struct rank *rank, GError **error);

/*
 * Fills `directory` with symbolic links to make a view: a trace that differs from `trace` only in
 * the files, given as absolute paths, that hold its trampoline page and its restored bytes.
 */
bool create_trace_view(const char *trace, const char *directory, const char *page_path,
                       const char *restored_path, GError **error);
