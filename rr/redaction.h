/* Finds the secrets in a trace's environments, and removes them from its compressed files. */
#pragma once

#include "recording/secrets.h"

/* Calls secrets_add_variable for each variable that an exec in `trace` passed to its program. */
bool trace_find_secrets(const char *trace, GPtrArray *secrets, GError **error);

/* Whether the file `name` of a trace is compressed, and so needs redact_trace_stream. */
bool is_trace_stream(const char *name);

/* Fails unless each compressed file of `trace` can be read to its end. */
bool trace_check_streams(const char *trace, GError **error);

/* Writes a redacted copy of `path`, the file `name` of a trace, to the new file `output_path`. */
bool redact_trace_stream(const struct redactor *redactor, const char *name, const char *path,
                         const char *output_path, GError **error);
