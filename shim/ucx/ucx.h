/* UCX's settings, and its workers, for code that must progress them while MPI does not. */
#pragma once

#include "shim/shim.h"

void ucx_apply_policy(void);

/* Progresses every existing worker once. Returns false if there is none. */
bool ucx_progress_workers(void);

bool ucx_is_mpi_worker(const void *worker);

/* wildcard.c: whether a completion callback is deferred until MPICH's next progress call. */
bool ucx_has_deferred_receives(void);
EXPORT unsigned ucp_worker_progress(void *worker);
