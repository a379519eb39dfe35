/*
 * The PMPI interposer. Every argument of an MPI function is an integer or a pointer, and x86-64
 * passes each in a 64-bit slot, so one wrapper that forwards slots serves every ABI. The upper
 * half of a slot that holds an int, as MPICH's handles do, is undefined.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef uintptr_t mpi_word;

enum { PMPI_MAX_ARGUMENTS = 13 };

struct pmpi_call {
    union {
        mpi_word
            by_position[1 + PMPI_MAX_ARGUMENTS]; /* from 1. Reading position 0 needs no branch */
        struct {
            mpi_word zero, arguments[PMPI_MAX_ARGUMENTS];
        };
    };
    void *next;                /* the next definition of the function */
    struct function *function; /* its row of functions.def */
    const mpi_word *frame;     /* the caller's stack pointer: the return address is just below */
};

/* Calls `call->next` with the current `call->arguments`. */
int pmpi_forward(struct pmpi_call *call);

/* The handlers that functions.def names. They run only while the shim is active. */
typedef int pmpi_handler(struct pmpi_call *call);
pmpi_handler pmpi_standard_send, pmpi_init, pmpi_init_tool_interface, pmpi_finalize, pmpi_abort,
    pmpi_allocate_shared, pmpi_spawn, pmpi_spawn_multiple, pmpi_cancel, pmpi_split_by_type;

/* Resets weak references to wrappers of functions that the MPI library does not define. */
void pmpi_clear_unresolved_weak_symbols(void);

/* The MPI functions that the shim itself calls, through NEXT. */
int PMPI_Initialized(int *flag);
int PMPI_Comm_rank(mpi_word comm, int *rank);
int PMPI_Comm_size(mpi_word comm, int *size);
int PMPI_Comm_test_inter(mpi_word comm, int *flag);
int PMPI_Comm_call_errhandler(mpi_word comm, int code);
int PMPI_Comm_get_parent(mpi_word *comm);
int PMPI_Group_translate_ranks(mpi_word from, int count, const int *ranks, mpi_word to, int *out);
int PMPI_Group_rank(mpi_word group, int *rank);
int PMPI_Comm_get_info(mpi_word comm, mpi_word *info);
int PMPI_Info_get(mpi_word info, const char *key, int capacity, char *value, int *flag);
int PMPI_Info_free(mpi_word *info);
int PMPI_Query_thread(int *level);
int PMPI_Error_class(int code, int *error_class);
int PMPI_Group_size(mpi_word group, int *size);
int PMPI_Add_error_class(int *error_class);
int PMPI_Add_error_code(int error_class, int *code);
int PMPI_Add_error_string(int code, const char *text);
