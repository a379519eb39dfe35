/* Unwinds the stack of an MPI call, and selects the frames that identify its call site. */
#pragma once

#include <stddef.h>

#include "shim/pmpi/function.h"

/* Every call compares this many return addresses at most, however deep its stack is. */
enum { MAX_SITE_FRAMES = 12 };

/* A program or library. `name` is NULL for an address that is in none, and "" for the program. */
struct loaded_module {
    const char *name;
    mpi_word bias, start, end; /* the range is that of one segment */
};

struct stack_frame {
    const mpi_word *slot; /* that holds its return address */
    struct loaded_module module;
    bool is_runtime;  /* it is in MPI, a binding, libc or a PMPI tool, and so is not recorded */
    bool follows_gap; /* frames before it were omitted */
};

struct call_stack {
    struct stack_frame frames[MAX_SITE_FRAMES]; /* innermost first */
    size_t count;
    bool is_python; /* the Python interpreter called the last frame */
};

/* Takes the dynamic linker's lock. */
void unwind_call_stack(const struct pmpi_call *call, struct call_stack *stack);

/* The MPI function that the application called, and from which the calling code was reached. */
struct mpi_entry {
    const mpi_word
        *frame;         /* of the application's innermost call, as in struct pmpi_call; or NULL */
    const char *symbol; /* "MPI_Comm_rank"; NULL outside MPI, or if it made a tail call */
};

/* Takes the dynamic linker's lock. */
struct mpi_entry find_mpi_entry(void);

/* Whether `address` is in MPI, a language binding, libc or the shim. */
bool is_runtime_code(const void *address);
