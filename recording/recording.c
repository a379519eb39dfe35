/* Finds a recording's ranks and reads their metadata. */
#include "recording/recording.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recording/archive.h"
#include "recording/job.h"
#include "recording/rank_list.h"
#include "recording/rank_lock.h"
#include "support/files.h"

enum { MAX_RANKS = 1 << 20, CLOSE_TIMEOUT_SECONDS = 60 };

static bool has_file(const char *directory, const char *name)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);

    return g_file_test(path, G_FILE_TEST_EXISTS);
}

bool recording_exists(const char *directory)
{
    return has_file(directory, JOB_FILE);
}

static char *find_newest_recording(GError **error)
{
    g_autofree char *root = get_recordings_root();
    g_autoptr(GPtrArray) paths = list_directory(root, "*");
    const char *newest = NULL;
    double newest_time = -1;

    for (size_t i = 0; i < paths->len; i++) {
        g_autofree char *job_path = get_job_path(paths->pdata[i]);
        struct stat job;

        if (stat(job_path, &job) == 0 && timespec_to_seconds(job.st_mtim) > newest_time) {
            newest_time = timespec_to_seconds(job.st_mtim);
            newest = paths->pdata[i];
        }
    }
    if (!newest)
        set_error(error,
                  "there is no recording in %s. Make one with 'rrmpi run', or name its directory.",
                  root);
    return g_strdup(newest);
}

void rank_init(struct rank *rank, const char *directory, int number)
{
    *rank = (struct rank){.number = number,
                          .trace = get_rank_path(directory, number, RANK_TRACE),
                          .metadata_path = get_rank_path(directory, number, RANK_METADATA),
                          .lock_path = get_rank_path(directory, number, RANK_LOCK)};
    rank_metadata_init(&rank->metadata);
}

void rank_clear(struct rank *rank)
{
    g_free(rank->trace);
    g_free(rank->metadata_path);
    g_free(rank->lock_path);
    rank_metadata_clear(&rank->metadata);
}

/* `plain_trace` is NULL for a rank of the job in `directory`. */
static void add_rank(GArray *ranks, const char *directory, int number, const char *plain_trace)
{
    struct rank rank = {.number = number, .trace = g_strdup(plain_trace)};

    if (plain_trace)
        rank_metadata_init(&rank.metadata);
    else
        rank_init(&rank, directory, number);
    g_array_append_val(ranks, rank);
}

/* Traces that are not named after a rank are numbered in the order of their names. */
static bool list_plain_traces(const char *directory, GArray *ranks, GError **error)
{
    g_autoptr(GPtrArray) paths = list_directory(directory, "*");

    if (has_file(directory, RR_EVENTS_FILE)) {
        add_rank(ranks, directory, 0, directory);
        return true;
    }
    for (size_t i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        int number = parse_rank_path(path, RANK_TRACE);

        if (parse_rank_path(path, RANK_METADATA) >= 0)
            return set_error(error, "%s/" JOB_FILE " is missing.", directory);
        if (!g_file_test(path, G_FILE_TEST_IS_SYMLINK) && has_file(path, RR_EVENTS_FILE))
            add_rank(ranks, directory, number < 0 ? (int)ranks->len : number, path);
    }
    return true;
}

static bool list_job_ranks(struct recording *recording, GArray *ranks, GError **error)
{
    g_autofree char *path = get_job_path(recording->directory);
    g_autoptr(GPtrArray) paths = list_directory(recording->directory, "*");
    struct job_metadata *job = &recording->job;

    if (!job_metadata_load(job, path, error))
        return false;
    if (job->format < 1 || job->size < 0 || job->size > MAX_RANKS ||
        !rank_list_query(job->ranks, 0).is_valid)
        return set_error(error, "%s is damaged: its format, size or ranks is not valid.", path);
    for (int number = 0; number < job->size; number++)
        if (rank_list_query(job->ranks, number).contains)
            add_rank(ranks, recording->directory, number, NULL);
    for (size_t i = 0; i < paths->len; i++) {
        int spawned = parse_rank_path(paths->pdata[i], RANK_METADATA);

        if (spawned >= job->size)
            add_rank(ranks, recording->directory, spawned, NULL);
    }
    return true;
}

static bool read_recording(struct recording *recording, const char *path, GError **error)
{
    const char *directory = recording->directory;
    g_autoptr(GArray) ranks = g_array_new(false, false, sizeof(struct rank));

    if (access(directory, R_OK) != 0)
        return set_error(error, "cannot read %s: %m.", directory);
    if (has_file(directory, SOURCES_DIRECTORY))
        recording->sources = g_build_filename(directory, SOURCES_DIRECTORY, NULL);
    recording->has_job = recording_exists(directory);
    if (!recording->has_job && has_file(directory, "../" JOB_FILE))
        return set_error(
            error, "%s is one rank's trace. Name the directory above it, and the rank with --rank.",
            path);
    bool is_listed = recording->has_job ? list_job_ranks(recording, ranks, error)
                                        : list_plain_traces(directory, ranks, error);

    recording->ranks = g_array_steal(ranks, &recording->rank_count);
    return is_listed && (recording->rank_count || set_error(error, "%s holds no recording.", path));
}

struct recording *recording_open(const char *path, progress_callback *on_progress, GError **error)
{
    g_autofree char *name = path ? g_strdup(path) : find_newest_recording(error);
    g_autofree char *resolved = name ? realpath(name, NULL) : NULL;

    if (name && !resolved)
        set_error(error, "cannot open %s: %m.", name);
    if (!resolved)
        return NULL;
    struct recording *recording = g_new0(struct recording, 1);

    job_metadata_init(&recording->job);
    recording->directory = g_file_test(resolved, G_FILE_TEST_IS_DIR)
                               ? g_strdup(resolved)
                               : unpack_archive(resolved, on_progress, error);
    if (!recording->directory || !read_recording(recording, name, error))
        g_clear_pointer(&recording, recording_close);
    return recording;
}

void recording_close(struct recording *recording)
{
    for (size_t i = 0; i < recording->rank_count; i++)
        rank_clear(&recording->ranks[i]);
    job_metadata_clear(&recording->job);
    g_free(recording->ranks);
    g_free(recording->directory);
    g_free(recording->sources);
    g_free(recording);
}

char *recording_find_source(const struct recording *recording, const char *path, bool *is_modified)
{
    g_autofree char *canonical = g_canonicalize_filename(path, "/");
    bool is_packed = recording->sources && has_file(recording->sources, canonical);
    g_autofree char *source =
        is_packed ? g_strconcat(recording->sources, canonical, NULL) : g_strdup(path);
    struct stat file;
    bool exists = stat(source, &file) == 0 && S_ISREG(file.st_mode);

    *is_modified = exists && recording->job.created && file.st_mtime > recording->job.created;
    return exists && !*is_modified ? g_steal_pointer(&source) : NULL;
}

struct rank *recording_find_rank(const struct recording *recording, int number, GError **error)
{
    for (size_t i = 0; i < recording->rank_count; i++)
        if (recording->ranks[i].number == number)
            return &recording->ranks[i];
    if (recording->job.ranks)
        set_error(error, "rank %d was not recorded, only ranks %s.", number, recording->job.ranks);
    else
        set_error(error, "there is no rank %d in %s, which has ranks %d to %d.", number,
                  recording->directory, recording->ranks[0].number,
                  recording->ranks[recording->rank_count - 1].number);
    return NULL;
}

char *recording_format_ranks(const struct recording *recording)
{
    g_autofree int *numbers = g_new(int, recording->rank_count);

    for (size_t i = 0; i < recording->rank_count; i++)
        numbers[i] = recording->ranks[i].number;
    return rank_list_format(numbers, recording->rank_count, SIZE_MAX);
}

bool recording_select_ranks(struct recording *recording, const char *list, GError **error)
{
    struct rank_list_query bounds = rank_list_query(list, 0);
    size_t count = 0;

    if (!recording_find_rank(recording, bounds.lowest, error) ||
        !recording_find_rank(recording, bounds.highest, error))
        return false;
    for (size_t i = 0; i < recording->rank_count; i++) {
        if (rank_list_query(list, recording->ranks[i].number).contains)
            recording->ranks[count++] = recording->ranks[i];
        else
            rank_clear(&recording->ranks[i]);
    }
    recording->rank_count = count;
    g_free(recording->job.ranks);
    recording->job.ranks = recording_format_ranks(recording);
    return true;
}

bool rank_load(struct rank *rank, GError **error)
{
    if (rank->metadata_path)
        rank->has_metadata = rank_metadata_load(&rank->metadata, rank->metadata_path, error);
    return rank->has_metadata || !rank->metadata_path;
}

bool rank_is_recording(const struct rank *rank)
{
    g_autofree char *rr_lock = g_build_filename(rank->trace, RR_INCOMPLETE_FILE, NULL);

    return rank_lock_is_held(rank->lock_path) || rank_lock_is_held(rr_lock);
}

bool rank_wait_and_load(struct rank *rank, GError **error)
{
    for (double start = get_monotonic_seconds(); rank_is_recording(rank); usleep(10000))
        if (get_monotonic_seconds() > start + CLOSE_TIMEOUT_SECONDS)
            return set_error(error, "it is still being recorded");
    return rank_load(rank, error);
}

char *format_signal_name(int signal)
{
    /* glibc has sigabbrev_np only from 2.32. */
    static const char *const names[] = {
        "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
        "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
        "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "POLL", "PWR",  "SYS"};

    return signal > 0 && signal <= (int)G_N_ELEMENTS(names)
               ? g_strconcat("SIG", names[signal - 1], NULL)
               : g_strdup_printf("signal %d", signal);
}

char *rank_describe_exit(const struct rank *rank)
{
    int signal = rank->metadata.signal;

    if (rank->metadata.exit_code >= 0)
        return g_strdup_printf("exit %d", rank->metadata.exit_code);
    if (signal) {
        g_autofree char *name = format_signal_name(signal);

        return g_strconcat(name, rank->metadata.stopped_by == signal ? " from the launcher" : "",
                           NULL);
    }
    return g_strdup(rank_is_recording(rank) ? "running" : "unknown");
}
