/* Evicts a rank's payload logs from the page cache whenever their cached size exceeds a limit. */
#include "replay/cache_eviction.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/log_format.h"
#include "support/files.h"

/* The limit is high because each eviction also discards the kernel's read-ahead. */
enum { MAX_CACHED_BYTES = 48 << 20, INTERVAL_US = 5000, INTERVAL_US_PER_FILE = 30 };
enum { SYSCALL_CACHESTAT = 451 };

static uint64_t get_cached_size(int fd)
{
    uint64_t whole_file[2] = {0}, page_counts[5] = {0};

    syscall(SYSCALL_CACHESTAT, fd, whole_file, page_counts, 0);
    return *page_counts * getpagesize();
}

static uint64_t get_file_size(int fd)
{
    return MAX(lseek(fd, 0, SEEK_END), 0);
}

static uint64_t evict_file(int fd)
{
    return posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
}

static uint64_t sum_over_files(const GPtrArray *paths, uint64_t (*function)(int fd))
{
    uint64_t sum = 0;

    for (guint i = 0; i < paths->len; i++) {
        int fd = open(paths->pdata[i], O_RDONLY | O_CLOEXEC | O_NONBLOCK);

        sum += function(fd);
        close(fd);
    }
    return sum;
}

/* `log_lists` is a GSList with an array of log paths for each rank. */
static void *run_eviction_loop(void *log_lists)
{
    for (;;) {
        size_t file_count = 0;

        for (const GSList *node = log_lists; node; node = node->next) {
            const GPtrArray *logs = node->data;

            if (sum_over_files(logs, get_cached_size) > MAX_CACHED_BYTES)
                sum_over_files(logs, evict_file);
            file_count += logs->len;
        }
        g_usleep(INTERVAL_US + INTERVAL_US_PER_FILE * file_count);
    }
    return NULL;
}

void cache_eviction_start(const struct recording *recording)
{
    GSList *log_lists = NULL;

    for (size_t i = 0; i < recording->rank_count; i++) {
        g_autoptr(GPtrArray) logs = list_directory(recording->ranks[i].trace, LOG_PREFIX "*");

        /* Logs that are small, or mostly cached already, are not evicted. */
        if (sum_over_files(logs, get_file_size) >
            2 * (MAX_CACHED_BYTES + sum_over_files(logs, get_cached_size)))
            log_lists = g_slist_prepend(log_lists, g_steal_pointer(&logs));
    }
    if (log_lists)
        g_thread_unref(start_thread(run_eviction_loop, log_lists));
}
