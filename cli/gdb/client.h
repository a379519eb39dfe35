/* Runs gdb as a child process, and serves it a session. */
#pragma once

#include "cli/gdb/session.h"

/* The path of one of rrmpi's Python files. Exits if it is not installed. */
char *find_gdb_script(const char *name);

/*
 * Connects gdb to `listener`, which has `port`, and closes the session when gdb is done. Returns
 * gdb's wait status. Unless `output_fd` is -1, gdb writes to it and has no input.
 */
int run_gdb(struct session *session, int listener, int port, char **options, int output_fd);
