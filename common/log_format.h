/* The payload logs' file format, shared by the shim and the command. */
#pragma once

/* Replay reads back files with this prefix: see rr/finalize.c. */
#define LOG_PREFIX "rrmpi-log-"

/*
 * Only a log's last LOG_RESIDENT bytes, extended to a multiple of that size, are mapped by the shim
 * and can change. A full log is made read-only. See recorder/writeback.h.
 */
enum { LOG_RESIDENT = 2 << 20 };

/* Format arguments: the rank and its trace directory. */
#define CANNOT_RECORD_FORMAT                                                                       \
    "rank %d cannot record any more into %s: %m. What it has recorded replays."
