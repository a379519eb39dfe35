/* Executes MPI calls, and records them in the journal if this process has one. */
#pragma once

#include <stddef.h>

#include "shim/pmpi/pmpi.h"

/* Runs the function's handler. */
int journal_run_call(struct pmpi_call *call);

/* The same for a nested call, which is journaled only if application code makes it. */
int journal_run_nested_call(struct pmpi_call *call);

/* Closes this thread's calls that were exited by an exception or longjmp. */
void journal_close_open_calls(void);

/*
 * Called on a fatal error. A poll or a function that is not journaled has no entry while it runs,
 * so this begins one for it. Returns whether the thread is in a call.
 */
bool journal_begin_fatal_call(void);

/* Records that the library has begun to abort the job, as an exit with `status`. */
void journal_record_abort(int status);

/* On a fatal error MPICH sends a PMI abort request and is then killed. Records that as an exit. */
void journal_detect_pmi_abort(int fd, const void *request, size_t size);
