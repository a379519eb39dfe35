/* What the fuzz targets share. Each reads its input through files in its own directory. */
#pragma once

#include <stdint.h>

#include "support/support.h"

/* The fuzz target. An error that a library function returns is not a failure. */
void fuzz(const uint8_t *data, size_t size);

/* Writes a file below the current directory, and returns its name. */
const char *fuzz_file(const char *name, const void *data, size_t size);
