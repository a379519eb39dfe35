/* Recognises a recording's files, and whether this user recorded them. */
#include "recording/protection.h"

#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/files.h"

enum { MAX_JOB_FILE_SIZE = 8 << 20 };

static bool is_trace(const char *directory)
{
    g_autofree char *events = g_build_filename(directory, RR_EVENTS_FILE, NULL);
    g_autofree char *mappings = g_build_filename(directory, "mmaps", NULL);

    return access(events, F_OK) == 0 && access(mappings, F_OK) == 0;
}

/* The name of the job file is no evidence by itself: users give it to timelines too. */
static bool is_recording_directory(const char *directory)
{
    g_autoptr(GPtrArray) traces = list_directory(directory, "rank-[0-9]*");
    g_autofree char *path = get_job_path(directory);
    struct job_metadata job;
    struct stat file;

    job_metadata_init(&job);
    if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size < MAX_JOB_FILE_SIZE)
        job_metadata_load(&job, path, NULL);
    bool is_recording = job.format > 0;

    job_metadata_clear(&job);
    for (size_t i = 0; i < traces->len && !is_recording; i++)
        is_recording = is_trace(traces->pdata[i]);
    return is_recording;
}

static bool has_reserved_name(const char *path)
{
    static const char *const names[] = {JOB_FILE,         OUTPUT_FILE,       EARLY_EXIT_LINK,
                                        COPIES_DIRECTORY, SOURCES_DIRECTORY, NULL};

    for (enum rank_file file = 0; file < RANK_FILE_COUNT; file++)
        if (parse_rank_path(path, file) >= 0)
            return true;
    return g_strv_contains(names, basename(path));
}

/* Resolves symbolic links, also if the last component does not exist. NULL if its parent is
 * missing. */
static char *resolve_output_path(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path), *resolved_parent = realpath(parent, NULL);
    char *resolved = realpath(path, NULL);

    return resolved || !resolved_parent ? resolved
                                        : g_build_filename(resolved_parent, basename(path), NULL);
}

bool check_output_path(const char *path, GError **error)
{
    g_autofree char *entry = resolve_output_path(path);

    while (entry && entry[1]) {
        g_autofree char *parent = g_path_get_dirname(entry);

        if (is_trace(parent) || (has_reserved_name(entry) && is_recording_directory(parent)))
            return set_error(error,
                             "%s belongs to the recording in %s, and rrmpi never overwrites one. "
                             "Give -o another name.",
                             path, parent);
        entry[strlen(parent)] = 0;
    }
    return true;
}

/*
 * An archive's sender controls every name and byte in it, so no marker can identify one. `pack`
 * omits the lock file, and tar gives an extracted file a change time that differs from its
 * modification time.
 */
bool rank_is_packed(const struct rank *rank)
{
    struct stat lock;

    return !rank->lock_path || lstat(rank->lock_path, &lock) != 0 || !S_ISREG(lock.st_mode) ||
           lock.st_uid != geteuid() ||
           fabs(timespec_to_seconds(lock.st_ctim) - timespec_to_seconds(lock.st_mtim)) > 0.1;
}
