/*
 * Makes a trace independent of its program and its host's libraries. rr only refers to the files
 * that a process maps: by a hard link, which `cp` writes through, or else by path.
 */
#pragma once

#include "rr/maps.h"

/*
 * Copies the libraries that `pid` has mapped into the job of `trace`, and holds its other files
 * open, in case they are replaced while it runs.
 */
void mapped_files_capture(const char *trace, pid_t pid);

/*
 * If the file of `map` is likely to change or belongs to this host, makes a copy in `trace` its
 * backing file. `new_names`, from new_string_map(), is shared by all calls for one trace.
 */
bool mapped_files_preserve(const char *trace, const struct map *map, GHashTable *new_names,
                           GError **error);

/* Returns a new string: the name in the trace for a copy of the file of `map`. */
char *format_copy_name(const struct map *map);

/* Whether `path` is one of rrmpi's or rr's libraries. */
bool is_recorder_library(const char *path);

/* Whether the file is a program or a library. */
bool is_elf(int fd);
