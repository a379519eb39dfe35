/* Unwinds a thread that rr has stopped, through rr's own page and syscall hooks, with libdw. */
#pragma once

#include <elfutils/libdwfl.h>

#include "recording/snapshots.h"

enum { DWARF_RSP = 7, DWARF_RIP = 16, DWARF_REGISTER_COUNT };

struct stopped_thread {
    Dwfl *modules; /* of its process, named by their recorded paths; used by one thread */
    pid_t pid;
    uint64_t registers[DWARF_REGISTER_COUNT];
    const uint64_t *interrupted_stacks; /* as in struct thread_stop, or NULL */
    bool (*read_word)(void *context, uint64_t address, uint64_t *word);
    void *context;
};

/* Appends the thread's struct snapshot_frame to `frames`, without their `size` and `modified`. */
void unwind_thread(struct stopped_thread *thread, GArray *frames);

/* A find_debuginfo callback. Unwinding needs only .eh_frame, and debug files are slow to read. */
int find_no_debug_file(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                       const char *path, const char *link, GElf_Word checksum, char **found);
