/* The real mappings and memory of a replay, or of one of its checkpoints, through /proc. */
#pragma once

#include "replay/process.h"

struct region {
    uint64_t start, end, offset, inode;
    bool is_readable, is_writable, is_executable, is_shared;
    bool is_syscall_buffer;
    bool is_emulated_file; /* rr's copy of a shared mapping */
    bool is_rank_file;     /* such a copy of the journal, or of a payload log */
};

/* Returns an array of struct region, in ascending order. */
GArray *read_regions(int pid);
/* The mappings as they were recorded. Like replay_read_data, it needs no `control`. */
GArray *replay_read_regions(struct replay_process *process);
/* A faster replay_read_memory, for memory that has no breakpoints. */
bool replay_read_data(struct replay_process *process, uint64_t address, void *bytes, size_t size);
#define get_region(regions, index) (&g_array_index(regions, struct region, index))
const struct region *find_region(const GArray *regions, uint64_t address);

/* Frees the parts of the journal and the logs that replay never reads, but a checkpoint copies. */
void discard_write_only_data(const struct replay_process *process, const GArray *regions);
/* rr's copy lacks the records of the buffered system calls that have yet to be replayed. */
void copy_syscall_buffers(const GArray *regions, int source_pid, int destination_pid);

struct memory_word {
    uint64_t address, value;
};

/*
 * Compares the private writable memory of two processes, except for the page at `ignored_page`.
 * Returns some words that differ, with their values in `expected_pid`: none if all are equal.
 */
GArray *compare_memory(int pid, int expected_pid, uint64_t ignored_page);
