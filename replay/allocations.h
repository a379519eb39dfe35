/* Finds the object that holds an address in a stopped replay, from its memory and debug data. */
#pragma once

#include <elfutils/libdwfl.h>

#include "analysis/containers.h"
#include "replay/process.h"

enum allocation_kind {
    ALLOCATION_UNKNOWN,
    ALLOCATION_STATIC,
    ALLOCATION_FRAME,  /* the return address is at `high` */
    ALLOCATION_HEAP,   /* of glibc's main arena; the next chunk's size is at `high` */
    ALLOCATION_MAPPED, /* a large one, which malloc mapped separately */
    ALLOCATION_FREE,   /* heap memory that is not allocated */
};

struct allocation {
    enum allocation_kind kind;
    uint64_t low, high;
    const char *variable; /* the name of the variable that has the address, interned; or NULL */
    uint64_t variable_high;
};

/* Set `process`, and zero the other fields. */
struct allocation_finder {
    struct replay_process *process;
    Dwfl *modules;
    uint64_t heap_start;
    ARRAY(struct allocation) known_chunks;
};

/* The allocation that has `low`. The search is faster if it also has everything below `high`. */
struct allocation find_allocation(struct allocation_finder *finder, uint64_t low, uint64_t high);
void allocation_finder_clear(struct allocation_finder *finder);

/* Words that change when an allocation ends. */
enum { GUARD_COUNT = 3 };
struct allocation_guards {
    uint64_t words[GUARD_COUNT];
};

struct allocation_guards read_guards(struct allocation_finder *finder,
                                     const struct allocation *allocation);

/*
 * The address of a guard whose change since `before` suggests that `allocation` has ended, or 0.
 * For a frame that is certain. In the heap, the program itself may have stored such a value.
 */
uint64_t find_changed_guard(struct allocation_finder *finder, const struct allocation *allocation,
                            const struct allocation_guards *before);
