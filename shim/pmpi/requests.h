/* Tracks the request arguments of a call, and which of them it completes. */
#pragma once

#include "shim/pmpi/abi.h"
#include "shim/pmpi/function.h"

enum { INLINE_REQUESTS = 16 };

struct requests {
    int count;
    const char *variables; /* NULL for a request that is passed by value */
    mpi_word *handles;     /* the values before the call */
    void *statuses;        /* the caller's array, or an internal one for MPI_STATUS_IGNORE */
    mpi_word inline_handles[INLINE_REQUESTS];
    uint64_t inline_statuses[INLINE_REQUESTS * MAX_STATUS_SIZE / sizeof(uint64_t)];
};

/* Called before `call`. Replaces MPI_STATUS_IGNORE, since a status identifies a wildcard's
 * match. */
void requests_capture(struct requests *requests, struct pmpi_call *call);
void requests_release(struct requests *requests);

/* Whether `call`, a poll that returned success, completed nothing. */
bool requests_is_empty_poll(const struct requests *requests, const struct pmpi_call *call);

/* The caller of the requests_write functions must hold the journal writer's lock. */
void requests_write_used(const struct requests *requests, const struct pmpi_call *call);
void requests_write_completed(const struct requests *requests, const struct pmpi_call *call,
                              bool failed);
void requests_write_created(const struct pmpi_call *call);
