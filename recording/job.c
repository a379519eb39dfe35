/* Identifies a job by its launch, and reserves its directory and a rank in it. */
#include "recording/job.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/payload_format.h"
#include "common/settings.h"
#include "common/supervisor_message.h"
#include "support/digest.h"
#include "support/files.h"

#define JOB_TEMPORARY_PREFIX ".job-"
#define LOCK_PATTERN ".rank-*.lock"
#define NOT_EMPTY                                                                                  \
    "%s is not empty, and rrmpi never overwrites. Remove it, or give -o another directory."

char *get_recordings_root(void)
{
    char root[PATH_MAX];

    return setting_get_text(SETTING_DIR, root) ? g_strdup(root) : get_data_path("recordings");
}

/* MPICH's Hydra puts no job name in the environment, but all its proxies connect to one port. */
static void append_hydra_port(GString *identity)
{
    pid_t proxy;

    if (getenv("PMI_PORT"))
        proxy = getppid();
    else if (!is_peer_same_user(launcher_get_pmi_fd(), &proxy))
        return;
    g_autofree char *path = g_strdup_printf("/proc/%d/cmdline", proxy), *argument = NULL;
    g_autoptr(FILE) file = fopen(path, "re");
    size_t size = 0;

    while (file && getdelim(&argument, &size, 0, file) > 0)
        if (g_str_equal(argument, "--control-port") && getdelim(&argument, &size, 0, file) > 0)
            g_string_append(identity, argument);
}

/* The id is equal on every rank of a launch, and differs from that of any concurrent launch. */
static char *compute_launch_id(const struct launch_info *launch)
{
    static const char *const variables[] = {"PMIX_NAMESPACE", "I_MPI_HYDRA_UUID", "PMI_JOBID",
                                            "OMPI_MCA_orte_precondition_transports"};
    g_autoptr(GString) identity = g_string_new(launch->job_id);

    if (!launch->launched)
        g_string_printf(identity, "%ld %d %f", gethostid(), getpid(), get_monotonic_seconds());
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        if (getenv(variables[i]))
            g_string_append(identity, getenv(variables[i]));
    append_hydra_port(identity);
    /* Under an mpiexec, these may differ between the hosts of one job. */
    if (!identity->len && getenv("SLURM_JOB_ID") && getenv("SLURM_STEP_ID"))
        g_string_printf(identity, "%s.%s", getenv("SLURM_JOB_ID"), getenv("SLURM_STEP_ID"));
    g_string_append_printf(identity, " %d", launch->size);
    return compute_digest(identity->str, identity->len);
}

/* Hidden files do not count: ranks that are starting concurrently create them. */
static bool has_visible_files(const char *directory)
{
    g_autoptr(GPtrArray) paths = list_directory(directory, "*");

    return paths->len;
}

bool job_prepare_directory(const char *directory, GError **error)
{
    if (has_visible_files(directory))
        return set_error(error, NOT_EMPTY, directory);
    return (make_private_directory(directory) && access(directory, W_OK | X_OK) == 0) ||
           set_error(error, "cannot record into %s: %m. Give -o another directory.", directory);
}

static void remove_matching_files(const char *directory, const char *pattern)
{
    g_autoptr(GPtrArray) paths = list_directory(directory, pattern);

    for (size_t i = 0; i < paths->len; i++)
        remove_tree(paths->pdata[i]);
}

void job_erase(const char *directory)
{
    static const char *const patterns[] = {JOB_FILE,         "rank-[0-9]*",
                                           LOCK_PATTERN,     JOB_TEMPORARY_PREFIX "*",
                                           EARLY_EXIT_LINK,  DIFFERENCE_LINK_PREFIX "*",
                                           COPIES_DIRECTORY, HOST_COUNTER_PREFIX "*",
                                           STREAMS_DIRECTORY};

    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        remove_matching_files(directory, patterns[i]);
}

/*
 * Removes the hidden files that remain of a recording whose visible files were deleted. The first
 * `size` ranks may be starting concurrently, so each removes its own lock file.
 */
static void remove_stale_files(const char *directory, int size)
{
    g_autoptr(GPtrArray) locks = list_directory(directory, LOCK_PATTERN);

    remove_matching_files(directory, EARLY_EXIT_LINK);
    remove_matching_files(directory, DIFFERENCE_LINK_PREFIX "*");
    remove_matching_files(directory, COPIES_DIRECTORY);
    for (size_t i = 0; i < locks->len; i++)
        if (parse_rank_path(locks->pdata[i], RANK_LOCK) >= size)
            unlink(locks->pdata[i]);
}

/* A job's lock files are created after its job file, so an older one is from an earlier job. */
static void remove_stale_lock(const char *directory, int rank)
{
    g_autofree char *job_path = get_job_path(directory),
                    *lock_path = get_rank_path(directory, rank, RANK_LOCK);
    g_autofree char *metadata_path = get_rank_path(directory, rank, RANK_METADATA);
    struct stat job, lock;

    if (lstat(lock_path, &lock) == 0 && stat(job_path, &job) == 0 &&
        timespec_to_seconds(lock.st_mtim) < timespec_to_seconds(job.st_mtim) &&
        access(metadata_path, F_OK) != 0)
        unlink(lock_path);
}

static void update_latest_link(const char *directory)
{
    g_autofree char *root = get_recordings_root(), *link = g_build_filename(root, "latest", NULL);
    g_autofree char *temporary = g_strdup_printf("%s/.latest-%d", root, getpid());

    if (make_private_directory(root) && symlink(directory, temporary) == 0)
        rename(temporary, link);
}

/* link() creates the job file atomically and for one rank only, also on NFS. */
static bool create_job_file(const char *directory, const char *path, char *id,
                            const struct job_request *request, GError **error)
{
    g_autofree char *temporary =
        g_strdup_printf("%s/" JOB_TEMPORARY_PREFIX "%s-%d", directory, id, request->launch.rank);
    struct job_metadata job = {.format = FORMAT_VERSION,
                               .id = id,
                               .size = request->launch.size,
                               .ranks = (char *)request->ranks,
                               .command = request->command,
                               .created = time(NULL),
                               .timed_out = -1,
                               .hung = -1};

    if (!job_metadata_save(&job, temporary, error))
        return false;
    if (link(temporary, path) == 0) {
        chmod(directory, 0700);
        remove_stale_files(directory, job.size);
        update_latest_link(directory);
    } else if (errno != EEXIST) {
        return set_error(error, "cannot write %s: %m.", path);
    }
    unlink(temporary);
    return true;
}

/* This and try_join_job return false with no error if the rank or directory is already taken. */
static bool try_lock_rank(struct rank_reservation *reservation, int number, GError **error)
{
    rank_clear(&reservation->rank);
    rank_init(&reservation->rank, reservation->directory, number);
    if (access(reservation->rank.trace, F_OK) == 0)
        return false;
    int fd = open(reservation->rank.lock_path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0 && errno != EEXIST)
        return set_error(error, "cannot write in %s: %m.", reservation->directory);
    flock(fd, LOCK_EX);
    return (reservation->lock_fd = fd) >= 0;
}

static bool try_join_job(struct rank_reservation *reservation, const char *directory, char *id,
                         const struct job_request *request, GError **error)
{
    struct job_metadata job = {0};
    bool is_reserved = false;

    g_free(reservation->directory);
    if (!make_private_directory(directory) || !(reservation->directory = realpath(directory, NULL)))
        return set_error(error, "cannot make %s: %m.", directory);
    g_autofree char *path = get_job_path(reservation->directory);

    /* The job file is created before any other file of its job, so it is read after the listing. */
    if (!has_visible_files(directory) &&
        !create_job_file(reservation->directory, path, id, request, error))
        return false;
    job_metadata_load(&job, path, NULL);
    if (request->is_spawned) {
        for (int number = MAX(job.size, 0); job.id && !is_reserved && !*error; number++)
            is_reserved = try_lock_rank(reservation, number, error);
    } else if (g_strcmp0(job.id, id) == 0) {
        remove_stale_lock(reservation->directory, request->launch.rank);
        is_reserved = try_lock_rank(reservation, request->launch.rank, error);
    }
    job_metadata_clear(&job);
    return is_reserved;
}

bool job_reserve_rank(const struct job_request *request, struct rank_reservation *reservation,
                      GError **error)
{
    g_autofree char *id = compute_launch_id(&request->launch), *root = get_recordings_root();
    struct rank_metadata *metadata = &reservation->rank.metadata;

    *reservation = (struct rank_reservation){0};
    if (request->directory && !try_join_job(reservation, request->directory, id, request, error))
        return !*error && set_error(error, NOT_EMPTY, request->directory);
    /* A launch id can repeat, and a script can record twice in one launch. */
    for (int attempt = 1; !request->directory; attempt++) {
        g_autofree char *directory =
            g_strdup_printf(attempt > 1 ? "%s/job-%.8s-%d" : "%s/job-%.8s", root, id, attempt);

        if (try_join_job(reservation, directory, id, request, error))
            break;
        if (*error)
            return false;
    }
    reservation->rank.has_metadata = true;
    metadata->rank = reservation->rank.number;
    metadata->host = g_strdup(g_get_host_name());
    g_strfreev(metadata->command);
    metadata->command = g_strdupv(request->command);
    metadata->spawned_as = request->is_spawned ? request->launch.rank : -1;
    return true;
}
