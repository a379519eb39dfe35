/* The resource limits that rr and a recording need. */
#pragma once

#include "rr/rr.h"

/* Returns false, and sets `problem`, if a limit is too low for rr to start. */
bool limits_check(struct rr_problem *problem);

/* A new failure message if a file in the rank's trace has about reached `ulimit -f`, or NULL. */
char *limits_describe_file_size(int rank, const char *trace);
