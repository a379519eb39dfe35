/* The step of `rrmpi pack` that removes secret environment variables. */
#pragma once

#include "recording/recording.h"

/* The hash tables map strings to strings. */
struct pack_contents {
    struct recording *recording;
    GHashTable *files;    /* the path of each entry of the archive */
    GHashTable *programs; /* the path of each mapped file, by its original path */
    bool *is_replayable;  /* parallel to recording->ranks */
};

/*
 * Points `files` at redacted copies in `staging_directory`, and prints the secrets' names. Exits if
 * a rank needs a secret. Returns false if that could not be checked for some rank.
 */
bool remove_secrets(struct pack_contents *contents, const char *staging_directory);
