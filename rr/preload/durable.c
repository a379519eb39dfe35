/*
 * Makes a trace survive SIGKILL to rr. rr keeps unwritten data in a ring buffer for each stream,
 * and writes the header last. This moves the ring buffers into DURABLE_FILE, stores a header there
 * at the start, and commits the streams' sizes whenever rr resumes a tracee.
 */
#include "rr/preload/durable.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/interpose.h"
#include "common/message.h"

#define COMPRESSION_THREAD "_ZN2rr16CompressedWriter27compression_thread_callbackEPv"
#define FORCE_CLOSE_SESSION "_ZN2rr26force_close_record_sessionEv"

struct vector {
    char *begin, *end, *capacity;
};

/* rr's CompressedWriter. has_expected_layout checks it, and rr/rr.c tests a recovery. */
struct writer {
    int fd, block_size;
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    struct vector threads, ring, thread_positions;
    uint64_t next_thread_position, next_thread_end;
    bool is_closing, has_write_error;
    uint64_t reserved_position;
    _Atomic uint64_t size;
};

static bool is_enabled, is_header_process;
static struct writer *writers[STREAM_COUNT];
static struct vector original_rings[STREAM_COUNT];
static int writer_count, version_fd = -1, state_fd = -1;

static struct durable_state *state; /* NULL until the trace is durable */
static size_t file_size = sizeof *state;
static bool needs_sync;
static pid_t first_tracee;
static _Atomic pid_t resumed_tracee;

/* Held for reading during each change to the trace's files, and for writing to detach. */
static pthread_rwlock_t files_lock = PTHREAD_RWLOCK_INITIALIZER;
static atomic_bool is_detached;

__attribute__((constructor)) static void read_environment(void)
{
    is_enabled = getenv(ENV_DURABLE);
    unsetenv(ENV_DURABLE);
}

bool durable_is_detached(void)
{
    return is_detached;
}

/* Stores the path of `fd` in `path`, and returns its last component. */
static char *get_fd_path(int fd, char path[PATH_MAX])
{
    char link[32];

    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - sizeof DURABLE_FILE);
    path[length > 0 ? length : 0] = 0;
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static size_t get_vector_size(struct vector vector)
{
    return vector.end - vector.begin;
}

/* Holds for the writer of stream `index` until rr first writes to it. */
static bool has_expected_layout(const struct writer *writer, int index)
{
    static const char *const names[] = STREAM_NAMES;
    size_t thread_count = get_vector_size(writer->threads) / sizeof(pthread_t);
    char path[PATH_MAX];

    return strcmp(get_fd_path(writer->fd, path), names[index]) == 0 && writer->block_size > 0 &&
           get_vector_size(writer->ring) == writer->block_size * (thread_count + 2) &&
           get_vector_size(writer->thread_positions) == thread_count * sizeof(uint64_t) &&
           !writer->size;
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument)
{
    if (is_enabled && writer_count < STREAM_COUNT &&
        (void *)start == dlsym(RTLD_DEFAULT, COMPRESSION_THREAD) &&
        (!writer_count || writers[writer_count - 1] != argument)) {
        is_enabled = has_expected_layout(argument, writer_count);
        writers[writer_count++] = argument;
    }
    return NEXT(pthread_create)(thread, attributes, start, argument);
}

/* Right after it creates the writers, rr locks the file that is to become its header. */
EXPORT int flock(int fd, int operation)
{
    if (writer_count == STREAM_COUNT && version_fd < 0)
        version_fd = fd;
    return NEXT(flock)(fd, operation);
}

/* A store to an unallocated page of a full disk would raise SIGBUS, or be lost. */
static bool allocate_state_file(void)
{
    if (fallocate(state_fd, 0, 0, (off_t)file_size) == 0)
        return true;
    needs_sync = errno == EOPNOTSUPP;
    return needs_sync && !(errno = posix_fallocate(state_fd, 0, (off_t)file_size)) &&
           fdatasync(state_fd) == 0;
}

static struct durable_state *create_state_file(void)
{
    char path[PATH_MAX];

    memcpy(get_fd_path(version_fd, path), DURABLE_FILE, sizeof DURABLE_FILE);
    for (int i = 0; i < STREAM_COUNT; i++)
        file_size += get_vector_size(writers[i]->ring);
    state_fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    void *mapping = state_fd >= 0 && allocate_state_file()
                        ? mmap(NULL, file_size, PROT_READ | PROT_WRITE, MAP_SHARED, state_fd, 0)
                        : MAP_FAILED;
    if (mapping != MAP_FAILED)
        return mapping;
    print_message("cannot write %s: %m.", path);
    unlink(path);
    /* Before MPI_Init, only a signal makes Hydra terminate the other ranks. */
    raise(SIGKILL);
    abort();
}

static void move_rings(struct durable_state *file)
{
    size_t offset = sizeof *file;

    for (int i = 0; i < STREAM_COUNT; i++) {
        struct writer *writer = writers[i];
        size_t size = get_vector_size(writer->ring);
        char *ring = (char *)file + offset;

        original_rings[i] = writer->ring;
        memcpy(ring, writer->ring.begin, writer->size < size ? writer->size : size);
        writer->ring = (struct vector){ring, ring + size, ring + size};
        file->ring_offsets[i] = offset;
        file->ring_sizes[i] = size;
        offset += size;
    }
}

/* A copy of rr closes its trace, with the streams already closed and the header redirected. */
static bool save_header(struct durable_state *file, void (*force_close_session)(void))
{
    int fd = memfd_create("header", MFD_CLOEXEC), status = -1;
    ssize_t line_size = pread(version_fd, file->header, sizeof file->header, 0);
    pid_t pid = fd >= 0 && line_size > 0 ? fork() : -1;

    if (pid == 0) {
        is_header_process = true;
        for (int i = 0; i < STREAM_COUNT; i++)
            writers[i]->fd = -1;
        dup2(fd, version_fd);
        force_close_session();
        _exit(EXIT_FAILURE);
    }
    if (pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0)
        file->header_size =
            line_size + pread(fd, file->header + line_size, sizeof file->header - line_size, 0);
    close(fd);
    return status == 0;
}

/* The launcher waits until every copy of the descriptors that it passed is closed. */
static void close_launcher_fds(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct stat file;

    for (struct dirent *entry; directory && (entry = readdir(directory));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);

        if (fcntl(fd, F_GETFD) == 0 && fstat(fd, &file) == 0 &&
            (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) || isatty(fd)))
            dup2(null_fd, fd);
    }
    if (directory)
        closedir(directory);
    close(null_fd);
}

static void detach_from_files(void)
{
    pthread_rwlock_wrlock(&files_lock);
    /* The contents stay the same, and later stores no longer reach the file. */
    is_detached = mmap(state, file_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, state_fd,
                       0) != MAP_FAILED;
    pthread_rwlock_unlock(&files_lock);
    close_launcher_fds();
    NEXT(flock)(version_fd, LOCK_UN);
    if (!is_detached || pwrite(state_fd, &(int32_t){true}, sizeof(int32_t),
                               offsetof(struct durable_state, is_detached)) < 0)
        kill(getpid(), SIGKILL);
}

static void *run_snapshot_thread(void *unused)
{
    for (uint64_t previous_size = 0; !state->is_detach_requested; usleep(SNAPSHOT_INTERVAL_US)) {
        double now = read_clock(CLOCK_REALTIME);

        pthread_rwlock_rdlock(&files_lock);
        uint64_t size = state->stream_sizes[state->generation % 2][STREAM_EVENTS];
        /* rr frees the writers after it has closed the trace. */
        bool has_new_calls =
            !state->is_closed &&
            snapshot_update(&state->snapshot, resumed_tracee, size, &writers[STREAM_EVENTS]->size);

        pthread_rwlock_unlock(&files_lock);
        state->alive_time = now;
        if (has_new_calls || size != previous_size || !state->progress_time)
            state->progress_time = state->alive_time;
        previous_size = size;
    }
    detach_from_files();
    return unused;
}

void durable_start(void)
{
    void (*force_close_session)(void) = dlsym(RTLD_DEFAULT, FORCE_CLOSE_SESSION);
    sigset_t all, original;
    pthread_t thread;

    if (!is_enabled || version_fd < 0 || !force_close_session)
        return;
    struct durable_state *file = create_state_file();

    if (!save_header(file, force_close_session))
        return;
    move_rings(file);
    file->status = -1;
    file->magic = DURABLE_MAGIC;
    state = file;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &original);
    NEXT(pthread_create)(&thread, NULL, run_snapshot_thread, NULL);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
}

static void commit_streams(void)
{
    uint64_t generation = state->generation + 1;

    for (int i = 0; i < STREAM_COUNT; i++)
        state->stream_sizes[generation % 2][i] = writers[i]->size;
    atomic_store_explicit(&state->generation, generation, memory_order_release);
}

EXPORT long ptrace(enum __ptrace_request request, ...)
{
    va_list list;

    va_start(list, request);
    pid_t tid = va_arg(list, pid_t);
    void *address = va_arg(list, void *), *data = va_arg(list, void *);
    va_end(list);
    if (request == PTRACE_SEIZE && !first_tracee)
        first_tracee = tid;
    if (state && !state->is_closed && (request == PTRACE_CONT || request == PTRACE_SYSCALL)) {
        commit_streams();
        atomic_store_explicit(&resumed_tracee, tid, memory_order_relaxed);
    }
    long result = NEXT(ptrace)(request, tid, address, data);

    if (request == PTRACE_GETREGS && result == 0 && state)
        snapshot_find_globals(tid, data);
    return result;
}

static bool is_crash(int status)
{
    int number = WTERMSIG(status);

    return number == SIGSEGV || number == SIGBUS || number == SIGFPE || number == SIGILL ||
           number == SIGABRT;
}

/* The tracee's descriptors are still open. Once they close, Slurm may kill the whole job. */
static void save_exit_status(pid_t tid)
{
    static bool has_delayed;
    unsigned long message = 0;

    NEXT(ptrace)(PTRACE_GETEVENTMSG, tid, NULL, &message);
    int status = (int)message;
    /* Status 0 may be that of a main thread which the other threads outlive. */
    bool has_failed = tid == first_tracee && status;

    if (has_failed)
        state->status = status;
    /* Only a process, not one of its other threads, is found by this tgkill. */
    if (is_crash(status) && syscall(SYS_tgkill, (long)tid, (long)tid, 0L) == 0) {
        state->crash_signal = WTERMSIG(status);
        state->crashed_pid = tid;
    }
    if (!has_delayed && (is_crash(status) || (has_failed && WIFEXITED(status)))) {
        has_delayed = true;
        commit_streams();
        usleep(FAILURE_DELAY_US);
    }
}

/* rr never forgets a tracee that was killed while stopped, and then polls for it indefinitely. */
static void exit_if_no_tracee_remains(bool has_no_child)
{
    enum { MAX_FAILED_WAITS = 100 };
    static int failed_wait_count;

    failed_wait_count = has_no_child ? failed_wait_count + 1 : 0;
    if (failed_wait_count > MAX_FAILED_WAITS) {
        commit_streams();
        state->is_closed = true;
        _exit(EXIT_FAILURE);
    }
}

EXPORT int waitid(idtype_t kind, id_t id, siginfo_t *stop, int options)
{
    int result = NEXT(waitid)(kind, id, stop, options);

    if (state && kind == P_ALL)
        exit_if_no_tracee_remains(result != 0 && errno == ECHILD);
    if (!state || result != 0 || !stop->si_pid)
        return result;
    if (stop->si_code == CLD_TRAPPED && stop->si_status >> 8 == PTRACE_EVENT_EXIT) {
        save_exit_status(stop->si_pid);
    } else if (stop->si_pid == first_tracee && stop->si_code <= CLD_DUMPED) {
        state->status =
            stop->si_code == CLD_EXITED ? W_EXITCODE(stop->si_status, 0) : stop->si_status;
        state->is_reaped = true;
    }
    return result;
}

static bool is_stream(int fd)
{
    for (int i = 0; state && !state->is_closed && i < STREAM_COUNT; i++)
        if (writers[i]->fd == fd)
            return true;
    return false;
}

/* rr reuses a block's part of the ring only once it is written, so a failed write loses nothing. */
EXPORT ssize_t write(int fd, const void *bytes, size_t size)
{
    if (!is_stream(fd))
        return NEXT(write)(fd, bytes, size);
    pthread_rwlock_rdlock(&files_lock);
    ssize_t written = is_detached ? (ssize_t)size : NEXT(write)(fd, bytes, size);

    /* With no space reserved, NFS reports a full disk only when the data reaches the server. */
    if (written <= 0 || (needs_sync && !is_detached && fdatasync(fd) != 0)) {
        state->write_error = errno;
        kill(getpid(), SIGKILL);
    }
    pthread_rwlock_unlock(&files_lock);
    return written;
}

/* Renaming its header is the last step of closing a trace. */
EXPORT int rename(const char *old_path, const char *new_path)
{
    if (is_header_process)
        _exit(EXIT_SUCCESS);
    if (!state || strcmp(basename(new_path), "version") != 0)
        return NEXT(rename)(old_path, new_path);
    pthread_rwlock_wrlock(&files_lock);
    int result = is_detached ? 0 : NEXT(rename)(old_path, new_path);

    for (int i = 0; i < STREAM_COUNT; i++)
        writers[i]->ring = original_rings[i];
    state->is_closed = true;
    pthread_rwlock_unlock(&files_lock);
    return result;
}
