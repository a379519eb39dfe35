/*
 * Finds memory that another process can write. The shim's hooks report each mapping to the
 * supervisor, which monitors it (recorder/mapping_monitor.c). Without a supervisor, the shim checks
 * each mapping itself, on creation and in MPI_Finalize.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/* A line of /proc/PID/maps. `path` is empty unless it has a file, a memfd or a SysV segment. */
struct mapping {
    uint64_t start, end, device, inode;
    bool shared, readable, writable, executable;
    char path[512];
};

/* Returns NULL if process `pid` has exited or belongs to another user. */
FILE *mappings_open(pid_t pid);
bool mappings_read_any(FILE *maps, struct mapping *mapping);

/* These two skip mappings that have no path. */
bool mappings_read_next(FILE *maps, struct mapping *mapping);
bool find_mapping(pid_t pid, uint64_t address, struct mapping *mapping);

bool mapping_is_same_file(const struct mapping *a, const struct mapping *b);

/* Whether the mapping is shared, and neither anonymous nor rr's or rrmpi's own. */
bool mapping_needs_monitoring(const struct mapping *mapping);

/* Returns the ptrace tracer of process `pid`, or 0. */
pid_t get_tracer_pid(pid_t pid);

/* Calls `visit` for each process until it returns true. Returns that pid, or 0. */
pid_t find_process(bool (*visit)(pid_t pid, void *context), void *context);

/* Returns a process, not traced by `rr_pid`, with a writable mapping of the same file, or 0. */
pid_t mapping_find_foreign_writer(const struct mapping *mapping, pid_t rr_pid);

/* Formats the warning for `mapping` into `text`. `writer` is 0 if only a change was detected. */
void mapping_describe(const struct mapping *mapping, int rank, const char *library, pid_t writer,
                      char *text, size_t size);
