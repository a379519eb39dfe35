/* Paths and directories. */
#include "support/files.h"

#include <fnmatch.h>
#include <fts.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/digest.h"

char *get_own_program(void)
{
    return g_file_read_link("/proc/self/exe", NULL);
}

char *find_own_file(const char *name, GError **error)
{
    static const char *const search_path[] = {".", BIN_TO_LIB, BIN_TO_LIB "/rrmpi"};
    g_autofree char *program = get_own_program(), *directory = g_path_get_dirname(program);

    for (size_t i = 0; i < G_N_ELEMENTS(search_path); i++) {
        g_autofree char *path = g_build_filename(directory, search_path[i], name, NULL);
        char *resolved = realpath(path, NULL);

        if (resolved)
            return resolved;
    }
    set_error(error, "%s is missing from %s/%s. Reinstall rrmpi.", name, directory, BIN_TO_LIB);
    return NULL;
}

char *find_own_library(const char *name, GError **error)
{
    g_autofree char *path = find_own_file(name, error);

    if (!path || !strpbrk(path, " :"))
        return g_steal_pointer(&path);
    g_autofree char *digest = compute_digest(path, strlen(path));
    g_autofree char *unique_name = g_strconcat(digest, "-", name, NULL);
    g_autofree char *link = get_host_path(unique_name, error);

    if (link && symlink(path, link) != 0 && errno != EEXIST) {
        set_error(error, "cannot make %s: %m.", link);
        return NULL;
    }
    return g_steal_pointer(&link);
}

bool is_private_directory(const char *path)
{
    struct stat status;

    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & 077);
}

char *get_host_path(const char *name, GError **error)
{
    /* Another user can create any name first, so this takes the first one that is not taken. */
    for (unsigned attempt = 0;; attempt++) {
        /* Not TMPDIR: batch systems give each job its own, and a host's jobs share its cores. */
        g_autofree char *directory =
            g_strdup_printf(attempt ? "/tmp/rrmpi-%u-%u" : "/tmp/rrmpi-%u", geteuid(), attempt);
        bool is_created = mkdir(directory, 0700) == 0;

        if (!is_created && errno != EEXIST) {
            set_error(error, "cannot make %s: %m.", directory);
            return NULL;
        }
        if (is_created || is_private_directory(directory))
            return g_build_filename(directory, name, NULL);
    }
}

int read_sysctl(const char *path)
{
    g_autofree char *text = NULL;

    return g_file_get_contents(path, &text, NULL, NULL) ? (int)strtol(text, NULL, 10) : 0;
}

static int compare_versions(const void *left, const void *right)
{
    return strverscmp(*(char *const *)left, *(char *const *)right);
}

GPtrArray *list_directory(const char *directory, const char *pattern)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);

    for (const char *name; entries && (name = g_dir_read_name(entries));)
        if (fnmatch(pattern, name, FNM_PERIOD) == 0)
            g_ptr_array_add(paths, g_build_filename(directory, name, NULL));
    g_ptr_array_sort(paths, compare_versions);
    return paths;
}

bool make_private_directory(const char *path)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *parent = g_path_get_dirname(strstr(path, "..") ? path : absolute);

    return g_mkdir_with_parents(parent, 0777) == 0 && (mkdir(path, 0700) == 0 || errno == EEXIST);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FTS, fts_close)

static FTS *open_tree(const char *path)
{
    return fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
}

void remove_tree(const char *path)
{
    g_autoptr(FTS) tree = open_tree(path);

    for (FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info != FTS_D)
            remove(entry->fts_path);
}

uint64_t get_tree_size(const char *path)
{
    g_autoptr(FTS) tree = open_tree(path);
    uint64_t size = 0;

    for (FTSENT *entry; tree && (entry = fts_read(tree));)
        if (entry->fts_info == FTS_F && entry->fts_statp->st_nlink == 1)
            size += entry->fts_statp->st_blocks * 512;
    return size;
}
