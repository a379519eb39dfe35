/*
 * Writes communicators, windows and files to the journal, using only local MPI queries. These
 * functions acquire the writer's lock themselves.
 */
#pragma once

#include "shim/pmpi/abi.h"
#include "shim/pmpi/function.h"
#include "shim/pmpi/handles.h"

/* The communicator, window or file that a call operates on. */
struct context {
    enum handle_class class; /* 0 if the call has none */
    mpi_word handle;
    struct handle_info info;
};

/* Sets `context` from the arguments of `call`. The caller looks up `context->info`. */
static inline void get_context(const struct pmpi_call *call, struct context *context)
{
    enum handle_class class = call->function->context_class;
    const void *variable = (const void *)call->by_position[call->function->context_position];
    bool frees = call->function->traits & FREES;

    *context = (struct context){0};
    if (!variable)
        return;
    context->class = class;
    /* A file's handle is a pointer in every ABI. */
    if (class == CLASS_FILE)
        context->handle = frees ? *(const mpi_word *)variable : (mpi_word)variable;
    else
        context->handle = frees ? abi_read_handle(variable, 0) : abi_get_handle((mpi_word)variable);
}

/* Called after a successful KIND_INIT and KIND_MANAGE call, respectively. */
void contexts_add_world(const struct pmpi_call *call);
void contexts_update(const struct pmpi_call *call, const struct context *parent);

/* Called before a KIND_FINALIZE call, in which the library may report leaked handles. */
void contexts_remove_world(const struct pmpi_call *call);

/* Writes the name that `call` assigns to context `id`. */
void context_write_name(const struct pmpi_call *call, uint32_t id);

/* Writes the members of the group arguments of the call just entered, as one list. */
void context_write_groups(const struct pmpi_call *call, const struct context *context);

/* The lengths of a collective's per-rank arrays. */
struct context_sizes {
    int local, remote; /* equal, unless it is an intercommunicator */
    int sources, destinations;
};

/* Unlike the functions above, the caller holds the writer's lock. `id` must not be 0. */
struct context_sizes get_context_sizes(uint32_t id);
