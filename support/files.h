/* The locations of rrmpi's files, and directory operations. The caller frees returned strings. */
#pragma once

#include "support/support.h"

/* The path of this executable, and of a file that was built or installed with it. */
char *get_own_program(void);
char *find_own_file(const char *name, GError **error);
/* Like find_own_file, but the path has no space or colon, at which LD_PRELOAD is split. */
char *find_own_library(const char *name, GError **error);

/* A path in rrmpi's part of the user's XDG data directory, and of the XDG cache directory. */
#define get_data_path(name) g_build_filename(g_get_user_data_dir(), "rrmpi", name, NULL)
#define get_cache_path(name) g_build_filename(g_get_user_cache_dir(), "rrmpi", name, NULL)
/* A path in a private directory that is local to this host, for locks and caches. */
char *get_host_path(const char *name, GError **error);

/* Whether `path` is a directory, and no symbolic link, that only this user can access. */
bool is_private_directory(const char *path);
/* The integer in the file at `path` under /proc/sys, or 0. */
int read_sysctl(const char *path);

/* mkdir -p, with mode 0700 for the last component. Sets errno on failure. */
bool make_private_directory(const char *path);
/* The paths of the entries that match the shell `pattern`, in version order. Never NULL. */
GPtrArray *list_directory(const char *directory, const char *pattern);
void remove_tree(const char *path);
/* The bytes allocated under `path`, not counting files with several hard links. */
uint64_t get_tree_size(const char *path);
