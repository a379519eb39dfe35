/* Inspects the user's program without running it. */
#pragma once

#include "support/support.h"

/* Fails, with the cause and the fix, if the shim cannot be preloaded into the program `name`. */
bool check_recordable(const char *name, GError **error);

/* The path of the MPI library that `name` is linked with, or NULL, as for a script. */
char *find_mpi_library(const char *name);

/* The launcher of the command's MPI library, else the one beside it or on PATH, else NULL. */
char *find_launcher(char **command);
