/* Builds a redacted copy of a recording. The original is only read. */
#pragma once

#include "recording/secrets.h"

/*
 * `files` maps paths relative to a recording to the paths of their contents. Creates each in the
 * new `directory`: as a redacted copy, or as a symbolic link if it holds no secret. The copy has
 * valid digests. Programs and libraries are never modified.
 */
bool create_redacted_copy(const struct redactor *redactor, GHashTable *files, const char *directory,
                          GError **error);
