/* Protects recordings from rrmpi's output, and the user from the code in others' recordings. */
#pragma once

#include "recording/recording.h"

/* Fails if `path`, which need not exist, has the name of one of any recording's files. */
bool check_output_path(const char *path, GError **error);

/*
 * Whether the rank's files came from an archive or belong to another user. Its replay runs code
 * from those files, so a command that only reads must not start one unless the user asks.
 */
bool rank_is_packed(const struct rank *rank);
