/* Starts the rr that packaging/build-tarball bundles, without changing the environment. */
#include "rr/bundled.h"

#include <unistd.h>

#include "support/files.h"

char *find_bundled_rr(void)
{
    /* rr puts a library from this directory into the program's LD_PRELOAD. */
    g_autofree char *directory = find_own_library("rr-runtime", NULL);

    return directory ? g_build_filename(directory, "bin/rr", NULL) : NULL;
}

void add_rr_executable(GStrvBuilder *argv, const char *path)
{
    g_autofree char *bin_directory = g_path_get_dirname(path);
    g_autofree char *directory = g_path_get_dirname(bin_directory);
    /* The dynamic loader's file name becomes the name of the process. */
    g_autofree char *loader = g_build_filename(directory, "loader/rr", NULL);
    g_autofree char *libraries = g_build_filename(directory, "lib", NULL);
    g_autofree char *resources = g_strconcat("--resource-path=", directory, NULL);

    if (access(loader, X_OK) == 0)
        strv_add(argv, loader, "--library-path", libraries, path, resources);
    else
        strv_add(argv, path);
}
