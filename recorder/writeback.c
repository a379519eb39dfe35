/* Hashes each payload log as it grows, and evicts the written pages from the page cache. */
#include "recorder/writeback.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log_format.h"
#include "support/digest.h"
#include "support/files.h"

enum {
    MAX_CACHED_SIZE = 16 << 20, /* a rank that receives less never waits for the disk */
    MAX_STEP_SIZE = 32 << 20,   /* bounds the write that the job's exit waits for */
    MAX_INTERVAL_MS = 100,
};

struct log {
    char *path;
    struct digest digest;
    off_t evicted_size;
    bool is_full; /* the log is complete, and `digest` covers all of it */
};

struct writeback {
    const char *trace;
    GThread *thread;
    int stop_fd;
    atomic_bool is_pass_requested;
    struct timespec listed_mtime; /* of `trace`, when it was last listed */
    GArray *logs;                 /* of struct log */
};

#define get_log(writeback, index) (&g_array_index((writeback)->logs, struct log, index))

static void add_log_if_new(struct writeback *writeback, const char *path)
{
    for (guint i = 0; i < writeback->logs->len; i++)
        if (strcmp(get_log(writeback, i)->path, path) == 0)
            return;
    struct log log = {.path = g_strdup(path), .digest = digest_begin()};
    g_array_append_val(writeback->logs, log);
}

/* If this misses a log, finalization hashes it like any other file. */
static void find_logs(struct writeback *writeback)
{
    struct stat directory;

    if (stat(writeback->trace, &directory) != 0 ||
        memcmp(&directory.st_mtim, &writeback->listed_mtime, sizeof directory.st_mtim) == 0)
        return;
    g_autoptr(GPtrArray) paths = list_directory(writeback->trace, LOG_PREFIX "*");

    writeback->listed_mtime = directory.st_mtim;
    for (guint i = 0; i < paths->len; i++)
        add_log_if_new(writeback, paths->pdata[i]);
}

/* Returns a file descriptor of `log`. */
static int open_and_hash_log(struct log *log, bool has_exited)
{
    int fd = open(log->path, O_RDONLY | O_CLOEXEC);
    struct stat file;

    log->is_full = has_exited || (fstat(fd, &file) == 0 && !(file.st_mode & S_IWUSR));
    digest_update(&log->digest, fd, log->is_full ? 0 : LOG_RESIDENT);
    return fd;
}

static bool evict_pages(struct log *log, int fd)
{
    off_t end = log->digest.length - (log->is_full ? 0 : log->digest.length % LOG_RESIDENT);
    off_t size = MIN(end - log->evicted_size, MAX_STEP_SIZE);

    if (size <= 0)
        return false;
    sync_file_range(fd, log->evicted_size, size,
                    SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER);
    posix_fadvise(fd, log->evicted_size, size, POSIX_FADV_DONTNEED);
    log->evicted_size += size;
    return true;
}

/* Returns whether any pages were evicted. */
static bool process_logs(struct writeback *writeback)
{
    bool has_evicted = false;
    off_t total_size = 0;

    if (!atomic_exchange(&writeback->is_pass_requested, false))
        return false;
    find_logs(writeback);
    for (guint i = 0; i < writeback->logs->len; i++)
        total_size += get_log(writeback, i)->digest.length;
    for (guint i = 0; i < writeback->logs->len; i++) {
        struct log *log = get_log(writeback, i);

        if (log->is_full && log->evicted_size == log->digest.length)
            continue;
        int fd = open_and_hash_log(log, false);

        has_evicted |= total_size > MAX_CACHED_SIZE && evict_pages(log, fd);
        close(fd);
    }
    if (has_evicted)
        writeback_request_pass(writeback);
    return has_evicted;
}

static void *run_writeback_thread(void *context)
{
    struct writeback *writeback = context;

    for (int interval = MAX_INTERVAL_MS / 4;
         poll(&(struct pollfd){writeback->stop_fd, POLLIN, 0}, 1, interval) <= 0;)
        interval = process_logs(writeback) ? 4 : MIN(interval + interval / 4, MAX_INTERVAL_MS);
    return NULL;
}

struct writeback *writeback_start(const char *trace)
{
    struct writeback *writeback = g_new(struct writeback, 1);

    *writeback = (struct writeback){.trace = trace, .stop_fd = eventfd(0, EFD_CLOEXEC)};
    writeback->logs = g_array_new(false, false, sizeof(struct log));
    writeback->thread = start_thread(run_writeback_thread, writeback);
    return writeback;
}

void writeback_request_pass(struct writeback *writeback)
{
    writeback->is_pass_requested = true;
}

GHashTable *writeback_stop(struct writeback *writeback)
{
    GHashTable *digests = new_string_map();

    eventfd_write(writeback->stop_fd, 1);
    g_thread_join(writeback->thread);
    for (guint i = 0; i < writeback->logs->len; i++) {
        struct log *log = get_log(writeback, i);

        close(open_and_hash_log(log, true));
        char *digest = digest_end(&log->digest);

        if (digest)
            g_hash_table_insert(digests, g_path_get_basename(log->path), digest);
        g_free(log->path);
    }
    close(writeback->stop_fd);
    g_array_unref(writeback->logs);
    g_free(writeback);
    return digests;
}
