/* Restores the committed part of each stream, and ends it as if only the tracees had been killed.
 */
#include "rr/recovery.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/log_format.h"
#include "rr/frame.h"
#include "rr/header.h"

static const char *const stream_names[] = STREAM_NAMES;

struct live_thread {
    uint32_t tid;
    uint64_t ticks;
    bool is_flushed; /* its buffer is in the trace, and has not been emptied since */
    bool is_in_exec; /* which may change its tid */
};

struct trace_end {
    GArray *threads; /* of struct live_thread, in the order in which they last ran */
    uint64_t time;   /* the bits of the last event's FRAME_SECONDS */
    bool has_program;
};

static bool is_valid_state(const struct durable_state *state, size_t file_size)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        if (!state->ring_sizes[i] || state->ring_offsets[i] > file_size ||
            state->ring_sizes[i] > file_size - state->ring_offsets[i])
            return false;
    return state->magic == DURABLE_MAGIC && state->header_size <= sizeof state->header &&
           state->snapshot.size <= sizeof state->snapshot.buffer;
}

struct durable_file durable_file_open(const char *trace, bool is_writable)
{
    g_autofree char *path = g_build_filename(trace, DURABLE_FILE, NULL);
    int fd = open(path, (is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
    struct durable_file file = {0};
    struct stat status;

    if (fd < 0)
        return file;
    if (fstat(fd, &status) == 0 && (size_t)status.st_size >= sizeof *file.state) {
        void *mapping = mmap(NULL, status.st_size, PROT_READ | (is_writable ? PROT_WRITE : 0),
                             MAP_SHARED, fd, 0);

        file = (struct durable_file){mapping == MAP_FAILED ? NULL : mapping, status.st_size};
    }
    close(fd);
    if (file.state && !is_valid_state(file.state, file.size))
        durable_file_close(&file);
    return file;
}

void durable_file_close(struct durable_file *file)
{
    if (file->state)
        munmap(g_steal_pointer(&file->state), file->size);
}

void durable_file_remove(const char *trace)
{
    g_autofree char *path = g_build_filename(trace, DURABLE_FILE, NULL),
                    *incomplete_path = g_build_filename(trace, RR_INCOMPLETE_FILE, NULL);

    unlink(incomplete_path);
    unlink(path);
}

static uint64_t get_committed_size(const struct durable_state *state, int stream)
{
    return state->stream_sizes[state->generation % 2][stream];
}

static bool append_to_stream(const char *trace, int stream, const void *bytes, size_t size,
                             GError **error)
{
    g_autofree char *path = g_build_filename(trace, stream_names[stream], NULL);

    return stream_append(path, bytes, size) || set_error(error, "cannot write %s: %m", path);
}

/* The ring still holds every byte after the last complete block. */
static bool restore_stream(const char *trace, const struct durable_state *state, int stream,
                           GError **error)
{
    g_autofree char *path = g_build_filename(trace, stream_names[stream], NULL);
    const char *ring = (const char *)state + state->ring_offsets[stream];
    uint64_t end = get_committed_size(state, stream), start = end,
             ring_size = state->ring_sizes[stream];

    if (!stream_truncate(path, &start, error))
        return false;
    if (end - start > ring_size)
        return set_error(error, "%s is damaged", path);
    size_t offset = start % ring_size, first_size = MIN(end - start, ring_size - offset);

    return append_to_stream(trace, stream, ring + offset, first_size, error) &&
           append_to_stream(trace, stream, ring, end - start - first_size, error);
}

static void update_trace_end(struct trace_end *end, struct capnp_object frame)
{
    struct live_thread thread = {.tid = capnp_get(frame, FRAME_TID)};
    uint64_t kind = capnp_get(frame, FRAME_KIND);

    for (guint i = end->threads->len; i-- > 0;) {
        if (g_array_index(end->threads, struct live_thread, i).tid == thread.tid) {
            thread = g_array_index(end->threads, struct live_thread, i);
            g_array_remove_index(end->threads, i);
            break;
        }
    }
    bool is_exec = kind == SYSCALL && capnp_get(frame, FRAME_SYSCALL) == SYS_execve;

    end->has_program |= thread.is_in_exec && !is_exec;
    end->time = capnp_get(frame, FRAME_SECONDS);
    thread.ticks = capnp_get(frame, FRAME_TICKS);
    thread.is_flushed = kind == FLUSH || (thread.is_flushed && kind != RESET && !is_exec);
    thread.is_in_exec = is_exec || (thread.is_in_exec && kind == RESET);
    if (kind != EXIT)
        g_array_append_val(end->threads, thread);
}

static bool read_trace_end(const char *trace, struct trace_end *end, GError **error)
{
    g_autofree char *path = g_build_filename(trace, RR_EVENTS_FILE, NULL);
    g_autoptr(GByteArray) message = g_byte_array_new();
    AUTO_STREAM stream = {0};

    if (!stream_open(&stream, path, error))
        return false;
    while (capnp_read(&stream, message))
        update_trace_end(end, capnp_get_root(message));
    if (stream.is_damaged)
        return set_error(error, "%s is damaged", path);
    return end->has_program || set_error(error, NOT_STARTED_MESSAGE);
}

/* Appends an EXIT event to `packed`, or a FLUSH event if `snapshot` is not NULL. */
static void add_event(GByteArray *packed, const struct trace_end *end,
                      const struct live_thread *thread, const struct syscall_snapshot *snapshot)
{
    enum { MEMORY_WRITE_WORDS = 3 };
    g_autoptr(GByteArray) message = g_byte_array_new();
    struct capnp_object frame = frame_create(message, thread->tid, snapshot ? FLUSH : EXIT);

    capnp_set(frame, FRAME_TICKS, thread->ticks);
    capnp_set(frame, FRAME_SECONDS, end->time);
    if (snapshot)
        capnp_set_single_struct(frame, FRAME_MEMORY_WRITES,
                                (uint64_t[]){thread->tid, snapshot->address, snapshot->size},
                                MEMORY_WRITE_WORDS);
    if (snapshot && snapshot->has_mprotect_records)
        capnp_set_bytes(frame, FRAME_MPROTECT_RECORDS, snapshot->mprotect_records,
                        sizeof snapshot->mprotect_records);
    capnp_write(message, packed);
}

static bool append_buffer(const char *trace, const struct syscall_snapshot *snapshot,
                          GError **error)
{
    g_autofree uint32_t *buffer = g_memdup2(snapshot->buffer, snapshot->size);

    /* The header's first field. The header was copied before the later records. */
    buffer[0] = snapshot->size - SYSCALL_BUFFER_HEADER_SIZE;
    return append_to_stream(trace, STREAM_DATA, buffer, snapshot->size, error);
}

static bool append_final_events(const char *trace, const struct durable_state *state,
                                GError **error)
{
    const struct syscall_snapshot *snapshot = &state->snapshot;
    g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct live_thread));
    g_autoptr(GByteArray) events = g_byte_array_new();
    struct trace_end end = {.threads = list};

    if (!read_trace_end(trace, &end, error))
        return false;
    const struct live_thread *threads = (struct live_thread *)list->data;
    bool is_current = snapshot->size > SYSCALL_BUFFER_HEADER_SIZE &&
                      snapshot->events_size == get_committed_size(state, STREAM_EVENTS);

    for (guint i = 0; is_current && i < list->len; i++) {
        if (threads[i].tid != snapshot->tid || threads[i].is_flushed)
            continue;
        /* The time since the previous event determines the timeout of a replay. */
        memcpy(&end.time, &snapshot->time, sizeof end.time);
        add_event(events, &end, &threads[i], snapshot);
        if (!append_buffer(trace, snapshot, error))
            return false;
    }
    for (guint i = 0; i < list->len; i++)
        if (!threads[i].is_in_exec)
            add_event(events, &end, &threads[i], NULL);
    return append_to_stream(trace, STREAM_EVENTS, events->data, events->len, error);
}

bool recover_trace(const char *trace, GError **error)
{
    g_autofree char *header_path = g_build_filename(trace, RR_VERSION_FILE, NULL);
    AUTO_DURABLE_FILE file = durable_file_open(trace, false);

    if (!file.state || access(header_path, F_OK) == 0)
        return true;
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (!restore_stream(trace, file.state, stream, error))
            return false;
    return append_final_events(trace, file.state, error) &&
           header_create(trace, file.state->header, file.state->header_size, error);
}

/* Without a supervisor, a SIGKILL was sent to the whole job, as a launcher or a batch system does.
 */
static void recover_exit_status(struct rank_metadata *metadata, const struct durable_state *state)
{
    int status = state->status;

    if (status < 0 || status == SIGKILL)
        status =
            metadata->pid && metadata->pid == state->crashed_pid ? state->crash_signal : SIGKILL;
    metadata->ended = MAX(state->alive_time, metadata->started);
    rank_metadata_set_status(metadata, status);
    if (status == SIGKILL && !metadata->stopped_by) {
        metadata->stopped_by = SIGKILL;
        metadata->stopped_at = metadata->ended;
    }
}

void recover_metadata(struct rank *rank)
{
    struct rank_metadata *metadata = &rank->metadata;

    if (!rank->has_metadata || metadata->digests || (!metadata->ended && rank_is_recording(rank)))
        return;
    AUTO_DURABLE_FILE file = durable_file_open(rank->trace, false);

    /* Another command may just have finalized the rank. */
    if (!file.state && !metadata->ended)
        rank_load(rank, NULL);
    if (!file.state)
        return;
    if (!metadata->ended)
        recover_exit_status(metadata, file.state);
    if (!file.state->is_closed && !file.state->is_detached)
        metadata->replay_end = MAX(file.state->progress_time, metadata->started);
    if ((errno = file.state->write_error) && !metadata->failure)
        metadata->failure = g_strdup_printf(CANNOT_RECORD_FORMAT, rank->number, rank->trace);
}

char *describe_replay_end(const struct rank *rank)
{
    const struct rank_metadata *metadata = &rank->metadata;

    if (!metadata->replay_end)
        return NULL;
    return g_strdup_printf("rr was killed too. Replay ends at the last saved system call, %.1f s "
                           "after the start and %.1f s before the kill.",
                           metadata->replay_end - metadata->started,
                           MAX(metadata->ended - metadata->replay_end, 0));
}
