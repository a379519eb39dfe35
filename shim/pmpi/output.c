/* Detects bursts of output, and writes them with system calls that rr buffers. */
#include "shim/pmpi/output.h"

#include <string.h>
#include <sys/stat.h>

#include "common/mappings.h"
#include "common/output_format.h"
#include "shim/libc.h"
#include "shim/log/log_file.h"
#include "shim/log/trampoline.h"
#include "shim/pmpi/writer.h"
#include "shim/wait/wait.h"

enum {
    /* A burst starts after this many writes, and lasts while their mean interval is shorter. */
    MIN_BURST_LENGTH = 32,
    MAX_INTERVAL_NS = 2 * MILLISECOND,
    BATCH_LENGTH = 1024, /* writes between two traced ones, or two checks of a redirected stream */
    MIN_DUPLICATE_FD = 512,      /* a program that closes it is unlikely to reuse the number */
    STREAM_OPERATION_COUNT = 21, /* the words of glibc's struct _IO_jump_t */
};

static struct stream {
    struct stat file; /* rr's own descriptor of the same number */
    int duplicate_fd; /* 0 if there is none yet */
    unsigned skip_count;
} streams[STDERR_FILENO + 1];

static bool is_enabled;
static atomic_flag lock = ATOMIC_FLAG_INIT;
static unsigned burst_length, untraced_count;
static int64_t traced_time; /* when the last traced write returned */
static struct pending_output *pending;
static uint32_t pending_size;

static bool refers_to_stream(int fd, const struct stream *stream)
{
    struct stat file;

    return fstat(fd, &file) == 0 && file.st_dev == stream->file.st_dev &&
           file.st_ino == stream->file.st_ino;
}

/* rr watches the result of a dup, but not a descriptor that arrives through a socket. */
static int duplicate_unwatched(int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    int sockets[2], duplicate_fd = -1;

    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, sockets) != 0)
        return -1;
    *rights = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    if (get_libc()->sendmsg(sockets[0], &message, 0) > 0 &&
        get_libc()->recvmsg(sockets[1], &message, MSG_CMSG_CLOEXEC) > 0 &&
        !(message.msg_flags & MSG_CTRUNC)) {
        memcpy(&fd, CMSG_DATA(rights), sizeof fd);
        duplicate_fd = fcntl(fd, F_DUPFD_CLOEXEC, MIN_DUPLICATE_FD);
        get_libc()->close(fd);
    }
    get_libc()->close(sockets[0]);
    get_libc()->close(sockets[1]);
    return duplicate_fd;
}

/* Returns false if an earlier process of this rank has created the file. */
static bool open_pending_output(void)
{
    int fd = log_file_create(PENDING_OUTPUT_FILE);

    if (fd < 0)
        return false;
    pending = log_file_map(fd, 0, sizeof *pending, PROT_READ | PROT_WRITE, MAP_SHARED);
    log_file_allocate(fd, 0, sizeof *pending);
    get_libc()->close(fd);
    return true;
}

static bool prepare_untraced_write(int fd, size_t size)
{
    struct stream *stream = &streams[fd];

    if (burst_length < MIN_BURST_LENGTH || untraced_count == BATCH_LENGTH ||
        size > sizeof pending->records ||
        pending_size + sizeof(struct output_record) + size > sizeof pending->records)
        return false;
    if (!refers_to_stream(fd, stream)) {
        stream->skip_count = BATCH_LENGTH;
        return false;
    }
    if (!stream->duplicate_fd ||
        (!untraced_count && !refers_to_stream(stream->duplicate_fd, stream)))
        stream->duplicate_fd = duplicate_unwatched(fd);
    is_enabled = stream->duplicate_fd > 0 && (pending || open_pending_output());
    return is_enabled;
}

static void log_untraced_write(int fd, const void *bytes, size_t size)
{
    struct output_record record = {size, fd, writer.words};

    memcpy(mempcpy(pending->records + pending_size, &record, sizeof record), bytes, size);
    pending_size += sizeof record + size;
    atomic_signal_fence(memory_order_seq_cst);
    pending->end = pending_size;
    untraced_count++;
    rrmpi_echo_output(fd, bytes, size);
}

static ssize_t write_traced(int fd, const void *bytes, size_t size)
{
    bool is_burst =
        get_monotonic_ns() - traced_time < (int64_t)(untraced_count + 1) * MAX_INTERVAL_NS;
    ssize_t count = get_libc()->write(fd, bytes, size);

    burst_length = is_burst ? burst_length + (burst_length < MIN_BURST_LENGTH) : 0;
    untraced_count = 0;
    traced_time = get_monotonic_ns();
    /* The observer has moved the pending records, unless the stream is redirected. */
    if (count > 0 && pending_size && refers_to_stream(fd, &streams[fd])) {
        pending->end = pending_size = 0;
        pending->begin = 0;
    }
    return count;
}

static ssize_t write_locked(int fd, const void *bytes, size_t size)
{
    int saved_errno = errno;

    if (prepare_untraced_write(fd, size)) {
        ssize_t count = get_libc()->write(streams[fd].duplicate_fd, bytes, size);

        if (count < 0 && errno != EBADF)
            return count;
        errno = saved_errno;
        if (count > 0)
            log_untraced_write(fd, bytes, count);
        if (count >= 0)
            return count;
    }
    errno = saved_errno;
    return write_traced(fd, bytes, size);
}

ssize_t output_write(int fd, const void *bytes, size_t size)
{
    /* The lock's holder may be another thread, or the code that a signal has interrupted. */
    if (!is_enabled || atomic_flag_test_and_set(&lock))
        return get_libc()->write(fd, bytes, size);
    if (streams[fd].skip_count) {
        streams[fd].skip_count--;
        atomic_flag_clear(&lock);
        return get_libc()->write(fd, bytes, size);
    }
    ssize_t count = write_locked(fd, bytes, size);

    atomic_flag_clear(&lock);
    return count;
}

typedef ssize_t stream_writer(FILE *file, const void *bytes, ssize_t size);
static stream_writer *libc_write_stream;

/* Replaces glibc's _IO_file_write, whose call of write cannot be interposed. */
static ssize_t write_stream(FILE *file, const void *bytes, ssize_t size)
{
    ssize_t written_size = 0;

    if (file->_fileno != STDOUT_FILENO && file->_fileno != STDERR_FILENO)
        return libc_write_stream(file, bytes, size);
    for (ssize_t count; written_size < size; written_size += count) {
        count = output_write(file->_fileno, (char *)bytes + written_size, size - written_size);
        if (count < 0) {
            file->_flags |= _IO_ERR_SEEN;
            break;
        }
    }
    if (file->_offset >= 0)
        file->_offset += written_size;
    return written_size;
}

/* Writes through /proc, because the table is read-only in some versions of glibc. */
static void replace_stream_writer(void)
{
    stream_writer **operations = find_next_symbol("_IO_file_jumps"), *replacement = write_stream;
    int fd = get_libc()->open("/proc/self/mem", O_WRONLY | O_CLOEXEC);

    libc_write_stream = (stream_writer *)find_next_symbol("_IO_file_write");
    for (int i = 0; operations && libc_write_stream && i < STREAM_OPERATION_COUNT; i++)
        if (operations[i] == libc_write_stream &&
            pwrite(fd, &replacement, sizeof replacement, (off_t)&operations[i]) < 0)
            break;
    get_libc()->close(fd);
}

static void disable_in_child(void)
{
    is_enabled = false;
}

void output_enable_bursts(void)
{
    if (!log_file_is_available() || !getenv("_RR_USE_SYSCALLBUF") || !has_record_only_stub())
        return;
    int saved_errno = errno;
    pid_t rr = get_tracer_pid(getpid());
    char path[64];

    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        snprintf(path, sizeof path, "/proc/%d/fd/%d", rr, fd);
        stat(path, &streams[fd].file);
    }
    trampoline_open_echo();
    replace_stream_writer();
    pthread_atfork(NULL, NULL, disable_in_child);
    is_enabled = true;
    errno = saved_errno;
}
