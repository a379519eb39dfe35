/* How `pack` marks the secrets that it has removed from a trace. */
#pragma once

/* An empty file in each such trace. */
#define REDACTED_FILE "rrmpi-redacted"

/* Each byte of a value is replaced by this one, so that no offset changes. */
enum { REDACTED_BYTE = 'X' };
