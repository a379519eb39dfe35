/* The rr that the tarball includes. It runs with its own dynamic loader and libraries. */
#pragma once

#include "support/support.h"

/* Returns its path as a new string, or NULL if this installation has none. */
char *find_bundled_rr(void);

/* Adds the arguments that start the rr at `path`, bundled or not. */
void add_rr_executable(GStrvBuilder *argv, const char *path);
