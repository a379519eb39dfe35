/* Writes what precedes a failure to the journal: C++ exceptions, and the text of MPI's errors. */
#pragma once

#include "shim/pmpi/function.h"

/* To be called without the writer's lock, after a call has returned the error `code`. */
void write_error_text(int code);

/* Writes the site of `call`, which initialises MPI, if another process has the rank's journal. */
void write_child_journal(const struct pmpi_call *call);
