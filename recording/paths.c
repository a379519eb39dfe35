/* Builds and parses the paths in a recording. */
#include "recording/paths.h"

#include "support/support.h"

static const struct {
    const char *prefix, *suffix;
} rank_files[RANK_FILE_COUNT] = {{"rank-", ""}, {"rank-", ".json"}, {".rank-", ".lock"}};

char *get_job_path(const char *directory)
{
    return g_build_filename(directory ? directory : "", JOB_FILE, NULL);
}

char *get_rank_path(const char *directory, int rank, enum rank_file file)
{
    return g_strdup_printf("%s%s%s%d%s", directory ? directory : "", directory ? "/" : "",
                           rank_files[file].prefix, rank, rank_files[file].suffix);
}

int parse_rank_path(const char *path, enum rank_file file)
{
    const char *digits = basename(path);
    char *end;

    if (!g_str_has_prefix(digits, rank_files[file].prefix))
        return -1;
    digits += strlen(rank_files[file].prefix);
    long rank = strtol(digits, &end, 10);
    bool matches = end > digits && g_str_equal(end, rank_files[file].suffix);

    return matches && rank >= 0 && rank <= INT_MAX ? (int)rank : -1;
}
