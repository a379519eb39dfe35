/* Compares `ulimit -n` and `ulimit -f` with what rr and a recording need. */
#include "rr/limits.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include "support/files.h"

enum {
    MIN_DESCRIPTOR_LIMIT = 1002, /* rr gives each tracee descriptors 999 and 1001 */
    MIN_FILE_SIZE_LIMIT = 32 << 20,
    FILE_SIZE_MARGIN = 16 << 20, /* covers rr's buffers, and one extension of the shim's files */
};

bool limits_check(struct rr_problem *problem)
{
    struct rlimit descriptors, file_size;

    getrlimit(RLIMIT_NOFILE, &descriptors);
    getrlimit(RLIMIT_FSIZE, &file_size);
    if (descriptors.rlim_max < MIN_DESCRIPTOR_LIMIT)
        *problem = (struct rr_problem){
            "rr",
            g_strdup_printf("the hard limit on open files (ulimit -n) is %lu, and rr needs %d.",
                            descriptors.rlim_max, MIN_DESCRIPTOR_LIMIT),
            g_strdup("Remove the 'ulimit -n' that lowered it, or have an administrator raise it.")};
    else if (file_size.rlim_cur < MIN_FILE_SIZE_LIMIT)
        *problem = (struct rr_problem){
            "rr",
            g_strdup_printf(
                "the file size limit (ulimit -f) is %lu KiB, and rrmpi needs at least %d KiB.",
                file_size.rlim_cur >> 10, MIN_FILE_SIZE_LIMIT >> 10),
            g_strdup("Raise it, as in: ulimit -f unlimited")};
    else
        return true;
    return false;
}

char *limits_describe_file_size(int rank, const char *trace)
{
    struct rlimit limit;
    struct stat file;

    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return NULL;
    g_autoptr(GPtrArray) paths = list_directory(trace, "*");

    for (guint i = 0; i < paths->len; i++)
        if (!g_str_has_prefix(basename(paths->pdata[i]), "mmap_") &&
            stat(paths->pdata[i], &file) == 0 &&
            (rlim_t)file.st_size + FILE_SIZE_MARGIN > limit.rlim_cur)
            return g_strdup_printf("rank %d cannot record any more: %s is near the file size limit "
                                   "(ulimit -f) of %lu KiB. "
                                   "What it has recorded replays.",
                                   rank, (char *)paths->pdata[i], limit.rlim_cur >> 10);
    return NULL;
}
