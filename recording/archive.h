/* A recording as one file: a zstd-compressed tar archive of one directory. */
#pragma once

#include "support/support.h"

/* The extended attribute that holds the digest of an entry. */
#define DIGEST_ATTRIBUTE "user.rrmpi.xxh3"

/* The limits of unpack_archive. */
#define MAX_UNPACKED_BYTES (INT64_C(64) << 30)
enum { MAX_UNPACKED_FILES = 1 << 20 };

/*
 * Writes the archive to `fd`, which errors call `path`. `files` maps each entry's name to the path
 * of its contents. Equal files are stored once. Returns the unpacked size, or -1.
 */
int64_t write_archive(int fd, const char *path, GHashTable *files, progress_callback *on_progress,
                      GError **error);

/* Unpacks the archive into the user's cache, unless it is already there. Returns the directory. */
char *unpack_archive(const char *path, progress_callback *on_progress, GError **error);
