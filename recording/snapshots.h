/*
 * SNAPSHOTS_FILE: what the supervisor saw of a rank that faulted, failed or was stopped. It holds
 * code addresses and sizes, but none of the rank's data.
 */
#pragma once

#include "common/thread_stop.h"
#include "support/support.h"

struct snapshot_frame {
    char *module;            /* the path when it was recorded, or NULL */
    uint64_t size, modified; /* of that file; 0 if it had been deleted */
    uint64_t offset;         /* within the instruction, as an address in that file */
    uint64_t stack_pointer;
    int signal; /* that interrupted this frame, or 0 */
};

/* The stack of one thread. */
struct snapshot {
    enum stop_reason reason;
    int pid, tid;
    double time;
    uint64_t journal_length; /* in words */
    bool has_fault_address;
    uint64_t fault_address;
    uint64_t stack_limit, stack_size; /* in bytes; 0 if unknown, as for all but the main thread */
    GArray *frames;                   /* of struct snapshot_frame, innermost first */
};

/* All are in bytes, and 0 if unknown. */
struct memory_usage {
    uint64_t initial_resident; /* when MPI_Init returned */
    uint64_t resident, peak_resident;
    uint64_t virtual_size, virtual_limit;
};

struct snapshots {
    GArray *list; /* of struct snapshot, oldest first */
    struct memory_usage memory;
    /* When the rank was told to stop, its main thread slept in this system call. Otherwise NULL. */
    char *system_call;
    char *system_call_file; /* the file that it accessed, or NULL */
};

void snapshots_init(struct snapshots *snapshots);
void snapshots_clear(struct snapshots *snapshots);

/* Returns an empty array for snapshot->frames. */
GArray *snapshot_frames_new(void);
/* Sets frame->size and frame->modified from the file at `path`, if it exists. */
void snapshot_frame_set_file(struct snapshot_frame *frame, const char *path);

/* Reads the file in `trace` into an initialised struct, which stays empty if there is no file. */
bool snapshots_load(struct snapshots *snapshots, const char *trace, GError **error);
bool snapshots_save(const struct snapshots *snapshots, const char *trace, GError **error);
