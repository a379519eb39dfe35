/*
 * rr flushes a thread's system call buffer only at its next event, which may never come. Forcing an
 * event would change the recording, so the buffer is copied while the thread runs. The thread only
 * appends to it, and rr writes an event before it empties it.
 */
#include <string.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "common/mappings.h"
#include "rr/preload/durable.h"

/* From rr's preload_interface.h. */
enum { RRCALL_INIT_PRELOAD = 1000, GLOBALS_PARAMETER = 64, MPROTECT_RECORDS_OFFSET = 8 + 16384 };
#define PRELOAD_LIBRARY "librrpreload"

struct buffer_header {
    uint32_t records_size, mprotect_count;
};

/* From the start of PRELOAD_LIBRARY, so it is the same in every tracee. */
static _Atomic uint64_t globals_offset;

static bool read_tracee(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    return process_vm_readv(tid, &(struct iovec){bytes, size}, 1,
                            &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

/* Returns the start of the first mapping whose path contains `name`, or 0. */
static uint64_t find_named_mapping(pid_t tid, const char *name)
{
    FILE *maps = mappings_open(tid);
    struct mapping mapping;
    uint64_t start = 0;

    if (!maps)
        return 0;
    while (!start && mappings_read_next(maps, &mapping))
        start = strstr(mapping.path, name) ? mapping.start : 0;
    fclose(maps);
    return start;
}

void snapshot_find_globals(pid_t tid, const struct user_regs_struct *registers)
{
    uint64_t address;

    if (registers->orig_rax == RRCALL_INIT_PRELOAD && !globals_offset &&
        read_tracee(tid, registers->rdi + GLOBALS_PARAMETER, &address, sizeof address))
        globals_offset = address - find_named_mapping(tid, PRELOAD_LIBRARY);
}

/* Replay compares the arguments of each buffered mprotect with these records. */
static bool copy_mprotect_records(struct syscall_snapshot *snapshot, pid_t tid)
{
    uint64_t address = find_named_mapping(tid, PRELOAD_LIBRARY) + globals_offset;

    snapshot->has_mprotect_records = true;
    return read_tracee(tid, address + MPROTECT_RECORDS_OFFSET, snapshot->mprotect_records,
                       sizeof snapshot->mprotect_records);
}

static void reset_snapshot(struct syscall_snapshot *snapshot, pid_t tid, uint64_t events_size)
{
    char name[64];

    snprintf(name, sizeof name, "/rr-shared-syscallbuf.%d-", tid);
    snapshot->size = 0;
    snapshot->events_size = events_size;
    snapshot->tid = tid;
    snapshot->has_mprotect_records = false;
    snapshot->address = find_named_mapping(tid, name);
}

bool snapshot_update(struct syscall_snapshot *snapshot, pid_t tid, uint64_t events_size,
                     const _Atomic uint64_t *live_events_size)
{
    struct buffer_header header;

    if (snapshot->events_size != events_size || snapshot->tid != (uint32_t)tid)
        reset_snapshot(snapshot, tid, events_size);
    if (!snapshot->address || !read_tracee(tid, snapshot->address, &header, sizeof header))
        return false;
    uint64_t old_size = snapshot->size,
             size = SYSCALL_BUFFER_HEADER_SIZE + (uint64_t)header.records_size;

    if (!header.records_size || size <= old_size || size > sizeof snapshot->buffer ||
        !read_tracee(tid, snapshot->address + old_size, (char *)snapshot->buffer + old_size,
                     size - old_size) ||
        !read_tracee(tid, snapshot->address, &header, sizeof header) ||
        (header.mprotect_count && !copy_mprotect_records(snapshot, tid)) ||
        *live_events_size != events_size)
        return false;
    snapshot->time = read_clock(CLOCK_MONOTONIC);
    snapshot->size = size;
    return true;
}
