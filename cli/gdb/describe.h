/* Formats MPI calls for gdb's console. Each function returns a new string. */
#pragma once

#include "analysis/analysis.h"

/* "call 3, MPI_Send at crash.c:40" */
char *describe_call(struct analysis *analysis, struct call_id id);
/* The same, followed by the call's transfers. */
char *describe_call_in_detail(struct analysis *analysis, struct call_id id);
