/* Decodes the journal's extensions (common/journal_extensions.h). */
#pragma once

#include "analysis/index.h"
#include "common/journal_extensions.h"

/* The last extension of this `type`, if it has a NUL-terminated text after `fixed_size` bytes. */
const struct extension *find_last_extension(const struct journal *journal, enum extension_type type,
                                            size_t fixed_size);

/*
 * Decodes the EXTENSION_PYTHON_STACK or EXTENSION_PYTHON_EXCEPTION of `site` into a new array of
 * frames, which may be empty. Returns its title, or NULL if the site has no such extension.
 */
const char *read_python_frames(const struct journal *journal, const struct site *site,
                               enum extension_type type, struct stack *stack);

/* Returns the text of the last MPI error on one line, as a new string, and its `call`; or NULL. */
char *read_last_error(const struct journal *journal, uint32_t *call);
