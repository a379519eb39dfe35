/*
 * gdb reads symbols from the paths that a rank used. If a program or library has since been
 * rebuilt, or the recording is from another machine, gdb must read the trace's copies instead.
 */
#pragma once

#include "recording/recording.h"

struct binaries {
    char *link_directory; /* symlinks to the recorded files; NULL if no original has changed */
    char *sysroot;        /* for gdb: it contains link_directory, at the same path */
    /* Two files have one name. The sysroot then has each at its original path: see library_list.h.
     */
    bool has_ambiguous_names;
    const struct rank *rank;
};

/* Points the symlinks at the files of `rank`. */
void binaries_select_rank(struct binaries *binaries, const struct rank *rank);
/* Returns a new string: the path from which gdb should read the program that rr calls `path`. */
char *binaries_get_program_path(const struct binaries *binaries, const char *path);
void binaries_remove_links(struct binaries *binaries);
