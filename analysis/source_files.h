/* The source files that a program was built from. */
#pragma once

#include <glib.h>

/* Adds the paths in the line tables of the ELF file `program` to a set that owns its strings. */
void collect_source_files(const char *program, GHashTable *paths);
