/* The `monitor` requests of `rrmpi print` and `mpi all`, which are JSON objects. */
#pragma once

#include "cli/gdb/session.h"

/* Returns the reply's "result", which may be NULL. Sets session->error on failure. */
json_t *handle_inspection_request(struct session *session, const char *text);

/* Gives `breakpoint` the condition that gdb's side has compiled for its address, if any. */
void apply_compiled_condition(const struct session *session, struct breakpoint *breakpoint);
