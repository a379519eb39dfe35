/* Follows a journal that is being written: samples its length, and compresses its segments. */
#include "recording/journal_progress.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xxhash.h>

#include "common/journal_format.h"
#include "recording/journal_file.h"
#include "recording/paths.h"
#include "support/support.h"

/* The sampling interval grows with the elapsed time, so that a long job's file stays small. */
static const double MIN_INTERVAL = 0.001, MAX_INTERVAL = 0.05, INTERVAL_PER_SECOND = 0.001;

static const double FLUSH_INTERVAL = 0.1, POLL_SAVE_INTERVAL = 0.25;

/* Compression takes a bounded share of a core, and delays the rank's exit by a bounded time. */
static const double COMPRESSION_SHARE = 0.03, FINAL_COMPRESSION_SECONDS = 0.25;

struct sampler {
    const char *trace;
    GThread *thread;
    atomic_bool stopping, has_journal;
    const volatile struct journal_header *_Atomic header;
    unsigned compressed_count; /* of segments */
    double compression_time;   /* when the next may be compressed */
};

/* The header is mapped, not read, so that each field is loaded atomically. */
static const volatile struct journal_header *map_header(const char *trace)
{
    g_autofree char *path = g_strdup_printf("%s/" JOURNAL_FILE, trace);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct journal_header header;
    void *mapped = MAP_FAILED;

    if (fd < 0)
        return NULL;
    if (read(fd, &header, sizeof header) == sizeof header && header.commit && header.pid)
        mapped = mmap(NULL, sizeof header, PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    return mapped == MAP_FAILED ? NULL : mapped;
}

static struct journal_progress read_header(const volatile struct journal_header *header)
{
    return (struct journal_progress){header->commit >> CHECK_BITS,
                                     header->polls >> CHECK_BITS,
                                     header->inside,
                                     header->kind,
                                     header->on_file,
                                     header->threaded};
}

bool journal_progress_read(const char *trace, struct journal_progress *progress)
{
    const volatile struct journal_header *header = map_header(trace);

    if (header) {
        *progress = read_header(header);
        munmap((void *)header, sizeof *header);
    }
    return header;
}

uint64_t compute_sample_checksum(const struct time_sample *sample)
{
    return XXH3_64bits(sample, offsetof(struct time_sample, checksum));
}

static void write_sample(FILE *file, struct time_sample sample)
{
    sample.checksum = compute_sample_checksum(&sample);
    if (file)
        fwrite(&sample, sizeof sample, 1, file);
}

static double get_thread_cpu_seconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return timespec_to_seconds(time);
}

/* After a failure, such as a full disk, the remaining segments stay as they are. */
static void compress_next_segment(struct sampler *sampler)
{
    double start = get_thread_cpu_seconds();

    if (!journal_compress_segment(sampler->trace, sampler->compressed_count++))
        sampler->compressed_count = UINT_MAX;
    sampler->compression_time =
        get_monotonic_seconds() + (get_thread_cpu_seconds() - start) / COMPRESSION_SHARE;
}

/* The last segment is complete only if its writer has exited: a background child may be it. */
static unsigned count_complete_segments(uint64_t word_count, bool has_exited)
{
    unsigned count = journal_count_segments(word_count);

    return count - (count && !has_exited);
}

static void compress_remaining_segments(struct sampler *sampler,
                                        const volatile struct journal_header *header)
{
    bool has_exited = kill((pid_t)header->pid, 0) != 0;
    unsigned count = count_complete_segments(read_header(header).word_count, has_exited);
    double deadline = get_thread_cpu_seconds() + FINAL_COMPRESSION_SECONDS;

    while (sampler->compressed_count < count && get_thread_cpu_seconds() < deadline)
        compress_next_segment(sampler);
}

static void *sample_until_stopped(void *argument)
{
    struct sampler *sampler = argument;
    g_autofree char *path = g_strdup_printf("%s/" TIMES_FILE, sampler->trace);
    const volatile struct journal_header *header = NULL;
    struct journal_progress last = {0};
    enum { PIDFD_OPEN_SYSCALL = 434 };
    struct pollfd process = {-1, POLLIN, 0};
    pid_t polled_pid = 0; /* replaces `process` before Linux 5.3 */
    FILE *file = NULL;

    /* The wall clock can be set back, so it is read only once. */
    double start = get_monotonic_seconds(), offset = get_wall_seconds() - start;
    double before = start + offset, last_poll_time = 0, flush_time = 0, saved_time = 0;

    for (bool is_last = false; !is_last;) {
        double interval =
            MAX(MIN_INTERVAL, MIN((before - offset - start) * INTERVAL_PER_SECOND, MAX_INTERVAL));

        bool has_exited =
            ppoll(&process, 1, &(struct timespec){.tv_nsec = (long)(interval * 1e9)}, NULL) > 0 ||
            (polled_pid && kill(polled_pid, 0) != 0);

        is_last = sampler->stopping;
        if (!header && (sampler->has_journal || is_last) && (header = map_header(sampler->trace))) {
            sampler->header = header;
            file = fopen(path, "we");
            process.fd = (int)syscall(PIDFD_OPEN_SYSCALL, header->pid, 0);
            polled_pid = process.fd < 0 && errno == ENOSYS ? header->pid : 0;
        }
        struct journal_progress now = header ? read_header(header) : last;
        double sample_time = get_monotonic_seconds() + offset;

        if (now.word_count != last.word_count) {
            write_sample(file, (struct time_sample){before, sample_time, now.word_count, 0});
            saved_time = sample_time;
        }
        last_poll_time = now.word_count != last.word_count   ? 0
                         : now.poll_count != last.poll_count ? sample_time
                                                             : last_poll_time;
        /* The supervisor may be killed at any time. */
        if (last_poll_time > saved_time + POLL_SAVE_INTERVAL) {
            write_sample(file, (struct time_sample){sample_time, sample_time, now.word_count, 0});
            saved_time = sample_time;
        }
        if (file && sample_time > flush_time + FLUSH_INTERVAL) {
            fflush(file);
            flush_time = sample_time;
        }
        if (has_exited) {
            write_sample(file, (struct time_sample){sample_time, sample_time, 0, 0});
            close(process.fd);
            process.fd = -1;
            polled_pid = 0;
        }
        if (sampler->compressed_count < count_complete_segments(now.word_count, false) &&
            sample_time > sampler->compression_time)
            compress_next_segment(sampler);
        last = now;
        before = sample_time;
    }
    if (last_poll_time)
        write_sample(file,
                     (struct time_sample){last_poll_time, last_poll_time, last.word_count, 0});
    if (file)
        fclose(file);
    if (header)
        compress_remaining_segments(sampler, header);
    return NULL;
}

struct sampler *sampler_start(const char *trace)
{
    struct sampler *sampler = g_new0(struct sampler, 1);

    sampler->trace = trace;
    sampler->thread = start_thread(sample_until_stopped, sampler);
    return sampler;
}

void sampler_open_journal(struct sampler *sampler)
{
    sampler->has_journal = true;
}

bool sampler_read_progress(const struct sampler *sampler, struct journal_progress *progress)
{
    const volatile struct journal_header *header = sampler->header;

    if (header)
        *progress = read_header(header);
    return header;
}

void sampler_stop(struct sampler *sampler)
{
    sampler->stopping = true;
    g_thread_join(sampler->thread);
    free(sampler);
}
