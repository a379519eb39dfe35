/* Copies a rank's output from its memory, so that its stdout and stderr remain the launcher's. */
#include "rr/preload/output_log.h"

#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "common/journal_format.h"
#include "common/output_format.h"
#include "common/settings.h"

/* Whether descriptor `fd` of `tid` is rr's own stdout or stderr, and not a redirection. */
static bool is_rank_output(pid_t tid, int fd)
{
    char path[64];
    struct stat file, own;

    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    if (stat(path, &file) != 0)
        return false;
    for (int own_fd = STDOUT_FILENO; own_fd <= STDERR_FILENO; own_fd++)
        if (fstat(own_fd, &own) == 0 && own.st_dev == file.st_dev && own.st_ino == file.st_ino)
            return true;
    return false;
}

static int get_trace_fd(void)
{
    static int fd = -1;
    const char *trace = fd < 0 ? getenv(ENV_TRACE) : NULL;

    if (trace)
        fd = open(trace, O_PATH | O_CLOEXEC);
    return fd;
}

static uint64_t read_journal_length(void)
{
    static int fd = -1;
    uint64_t commit;

    if (fd < 0)
        fd = openat(get_trace_fd(), JOURNAL_FILE, O_RDONLY | O_CLOEXEC);
    if (pread(fd, &commit, sizeof commit, offsetof(struct journal_header, commit)) != sizeof commit)
        return 0;
    return commit >> CHECK_BITS;
}

/* After a failed write, the next records overwrite the incomplete ones. */
static void append_records(struct iovec first_part, struct iovec second_part)
{
    static int fd = -1;
    static off_t size;
    size_t added_size = first_part.iov_len + second_part.iov_len;

    if (size >= OUTPUT_LOG_SIZE) {
        renameat(get_trace_fd(), OUTPUT_LOG_FILE, get_trace_fd(), OLD_OUTPUT_LOG_FILE);
        close(fd);
        fd = -1;
        size = 0;
    }
    if (fd < 0)
        fd = openat(get_trace_fd(), OUTPUT_LOG_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (pwritev(fd, (struct iovec[]){first_part, second_part}, 2, size) == (ssize_t)added_size)
        size += (off_t)added_size;
}

static void move_pending_records(void)
{
    static struct pending_output pending;
    static int fd = -1;

    if (fd < 0)
        fd = openat(get_trace_fd(), PENDING_OUTPUT_FILE, O_RDWR | O_CLOEXEC);
    if (pread(fd, &pending, offsetof(struct pending_output, records), 0) <= 0 ||
        pending.begin >= pending.end || pending.end > sizeof pending.records)
        return;
    uint32_t end = pending.end, size = end - pending.begin;

    if (pread(fd, pending.records, size,
              (off_t)offsetof(struct pending_output, records) + pending.begin) == size &&
        pwrite(fd, &end, sizeof end, offsetof(struct pending_output, begin)) > 0)
        append_records((struct iovec){pending.records, size}, (struct iovec){0});
}

static void log_range(pid_t tid, int fd, struct iovec range)
{
    static char bytes[OUTPUT_LOG_SIZE];
    size_t size = range.iov_len < sizeof bytes ? range.iov_len : sizeof bytes;
    struct iovec tail = {(char *)range.iov_base + range.iov_len - size, size};
    struct output_record record = {size, fd, read_journal_length()};

    if (size && process_vm_readv(tid, &(struct iovec){bytes, size}, 1, &tail, 1, 0) > 0)
        append_records((struct iovec){&record, sizeof record}, (struct iovec){bytes, size});
}

void log_written_output(pid_t tid, const struct user_regs_struct *registers)
{
    static struct iovec ranges[IOV_MAX];
    bool is_vector = registers->orig_rax == SYS_writev;
    size_t remaining = registers->rax, range_count = is_vector ? registers->rdx : 1;
    int fd = (int)registers->rdi;

    /* On entry to a system call, rax is -ENOSYS. */
    if ((!is_vector && registers->orig_rax != SYS_write) || (long)registers->rax <= 0 ||
        (fd != STDOUT_FILENO && fd != STDERR_FILENO) || range_count > IOV_MAX ||
        !is_rank_output(tid, fd))
        return;
    move_pending_records();
    size_t vector_size = range_count * sizeof *ranges;
    ranges[0] = (struct iovec){(void *)registers->rsi, remaining};
    if (is_vector &&
        process_vm_readv(tid, &(struct iovec){ranges, vector_size}, 1,
                         &(struct iovec){(void *)registers->rsi, vector_size}, 1, 0) <= 0)
        return;
    for (struct iovec *range = ranges; range < ranges + range_count; range++) {
        range->iov_len = range->iov_len < remaining ? range->iov_len : remaining;
        remaining -= range->iov_len;
        log_range(tid, fd, *range);
    }
}
