/* A trace's list of mappings: RR_MMAPS_FILE. */
#pragma once

#include <sys/stat.h>

#include "rr/capnp.h"

/* Fields of MMap in rr_trace.capnp. */
#define MAP_EVENT 0, 64
#define MAP_START 64, 64
#define MAP_END 128, 64
#define MAP_INODE 256, 64
#define MAP_PROTECTION 320, 32
#define MAP_FLAGS 352, 32
#define MAP_OFFSET 384, 64
#define MAP_MODE_AND_UID 448, 64
#define MAP_GID 512, 32
#define MAP_SOURCE 544, 16
#define MAP_FILE_SIZE 576, 64
#define MAP_MTIME 640, 64
enum { MAP_ORIGINAL_NAME, MAP_BACKING_NAME, SOURCE_FILE = 2 };

struct map {
    struct capnp_object fields;
    int number;
    const char *original; /* the file's path when it was recorded */
    const char *backing;  /* the file that replay maps: a name in the trace, a path, or NULL */
    const char *path;     /* `backing` as a path */
};

typedef bool map_visitor(const struct map *map, void *context, GError **error);

/* Calls `visit` for each mapping in order, until it returns false. */
bool maps_read(const char *trace, map_visitor *visit, void *context, GError **error);

/* Like maps_read, and then saves the modified list into the existing file `output_path`. */
bool maps_rewrite(const char *trace, const char *output_path, map_visitor *visit, void *context,
                  GError **error);

/* Whether rr has no copy of the file, and still validates it by its stat fields, not a digest. */
bool map_refers_to_original(const struct map *map);

/* Whether `file` has the size and the modification time that were recorded in `map`. */
bool map_matches_file(const struct map *map, const struct stat *file);

/* Makes replay map the file `name`, regardless of its owner and modification time. */
bool map_set_backing_file(const struct map *map, const char *name, GError **error);
