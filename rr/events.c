/* Reads rr's events, and adapts them for replay with no counter. */
#include "rr/events.h"

#include <sys/syscall.h>

#include "common/position_format.h"
#include "rr/frame.h"
#include "rr/header.h"
#include "rr/killed_thread.h"

/* Fields of rr_trace.capnp. */
#define SIGNAL_DETERMINISTIC 16, 1
#define SIGNAL_DISPOSITION 32, 16
#define TASK_EVENT 0, 64
#define TASK_TID 64, 32
#define TASK_KIND 192, 16
enum { TASK_EXEC = 1 };

/*
 * A thread that is killed where no position can be created ends with events that are unreachable
 * without ticks. Those events are replaced by no-ops, so the thread's replay ends at its last
 * system call or position.
 */
struct thread {
    uint32_t tid;
    uint64_t ip;                     /* at its last event */
    uint64_t unreachable_from;       /* the first of its trailing unreachable events, or 0 */
    struct stream_position position; /* of that event */
    uint64_t syscall_tag;            /* threads.last_tag at its last system call event */
    bool has_exited;
};

struct threads {
    GArray *list;                /* of struct thread */
    uint64_t last_regular_event; /* the last one that is not part of a thread's termination */
    struct stream_position last_regular_position;
    bool ends_in_exec; /* that event is an execve */
    uint64_t last_tag; /* of a position. Tags increase */
    uint64_t kill_tag; /* see struct trace_summary */
};

static struct thread *get_live_thread(GArray *list, uint32_t tid)
{
    for (guint i = 0;; i++) {
        if (i == list->len)
            g_array_append_vals(list, &(struct thread){.tid = tid}, 1);
        struct thread *thread = &g_array_index(list, struct thread, i);

        if (thread->tid == tid && !thread->has_exited)
            return thread;
    }
}

static bool is_termination_event(struct capnp_object frame)
{
    struct capnp_object signal = capnp_get_child(frame, FRAME_SIGNAL);
    uint64_t kind = capnp_get(frame, FRAME_KIND);

    return kind == SCHED ||
           ((kind == SIGNAL || kind == SIGNAL_DELIVERY) &&
            !capnp_get(signal, SIGNAL_DETERMINISTIC) && !capnp_get(signal, SIGNAL_DISPOSITION));
}

static void update_thread(struct threads *threads, struct capnp_object frame, uint64_t event,
                          struct stream_position position)
{
    struct thread *thread = get_live_thread(threads->list, capnp_get(frame, FRAME_TID));
    uint64_t ip = frame_get_register(frame, rip), tag = frame_get_register(frame, gs_base);
    uint64_t kind = capnp_get(frame, FRAME_KIND);
    bool is_new_position = is_position_tag(tag) && tag > threads->last_tag;

    if (is_new_position)
        threads->last_tag = threads->kill_tag = tag;
    /* A kill also ends the system call of each blocked thread. A second event means it ran on. */
    if (kind == SYSCALL && thread->syscall_tag != threads->last_tag)
        thread->syscall_tag = threads->last_tag;
    else if (kind != EXIT && kind != FLUSH && kind != RESET && !is_termination_event(frame))
        threads->kill_tag = 0;
    if (kind != EXIT && (kind != SCHED || is_new_position) && kind != FLUSH && kind != RESET) {
        threads->last_regular_event = event;
        threads->ends_in_exec = kind == SYSCALL && capnp_get(frame, FRAME_SYSCALL) == SYS_execve;
        threads->last_regular_position = position;
    }
    if (kind == EXIT && !thread->unreachable_from) {
        g_array_remove_index_fast(threads->list, thread - (struct thread *)threads->list->data);
    } else if (kind == EXIT) {
        thread->has_exited = true;
    } else if (is_termination_event(frame) && !is_new_position) {
        /* abort() and signals that interrupt a wait arrive at the `ip` of the previous event. */
        if (!thread->unreachable_from && ip != thread->ip) {
            thread->unreachable_from = event;
            thread->position = position;
        }
    } else if (kind != RESET) {
        thread->unreachable_from = 0;
        thread->ip = ip;
    }
}

static bool drop_unreachable_events(const char *path, struct stream *stream,
                                    struct threads *threads)
{
    const struct thread *list = (struct thread *)threads->list->data, *first = NULL;
    g_autoptr(GByteArray) message = g_byte_array_new(), tail = g_byte_array_new();

    for (guint i = 0; i < threads->list->len; i++)
        if (list[i].has_exited && (!first || list[i].unreachable_from < first->unreachable_from))
            first = &list[i];
    if (!first)
        return true;
    if (!stream_seek(stream, first->position))
        return false;
    for (uint64_t event = first->unreachable_from; capnp_read(stream, message); event++) {
        struct capnp_object frame = capnp_get_root(message);
        bool is_dropped = false;

        for (guint i = 0; i < threads->list->len; i++)
            is_dropped |= list[i].has_exited && list[i].tid == capnp_get(frame, FRAME_TID) &&
                          event >= list[i].unreachable_from && is_termination_event(frame);
        if (is_dropped)
            capnp_set(frame, FRAME_KIND, RESET);
        /* rr rejects RESET inside a buffered call. Trailing events need not keep their numbers. */
        if (!is_dropped || event <= threads->last_regular_event)
            capnp_write(message, tail);
    }
    return stream_replace_tail(path, first->position, tail);
}

static bool repair_tail(const char *path, struct stream *stream, struct threads *threads,
                        const struct trace_summary *summary)
{
    /* If a process is killed during an exec, rr records an incomplete image. */
    if (threads->ends_in_exec)
        return stream_replace_tail(path, threads->last_regular_position, &(GByteArray){0});
    return summary->has_ticks || drop_unreachable_events(path, stream, threads);
}

static void read_events(struct stream *stream, struct trace_summary *summary,
                        struct threads *threads)
{
    double recent_times[EVENTS_PER_HEARTBEAT], start = 0, now;
    g_autoptr(GByteArray) message = g_byte_array_new();

    while (stream_has_more(stream)) {
        struct stream_position position = stream->position;

        if (!capnp_read(stream, message))
            break;
        struct capnp_object frame = capnp_get_root(message);
        double *oldest = &recent_times[summary->events % EVENTS_PER_HEARTBEAT];

        memcpy(&now, &(uint64_t){capnp_get(frame, FRAME_SECONDS)}, sizeof now);
        if (summary->events == 0)
            start = now;
        double interval = now - (summary->events < EVENTS_PER_HEARTBEAT ? start : *oldest);
        summary->max_heartbeat_interval = MAX(interval, summary->max_heartbeat_interval);
        *oldest = now;
        summary->seconds = now - start;
        summary->has_ticks |= capnp_get(frame, FRAME_TICKS) != 0;
        update_thread(threads, frame, ++summary->events, position);
    }
}

static bool scan_trace(const char *trace, struct trace_summary *summary, bool repair,
                       GError **error)
{
    g_autofree char *path = g_strdup_printf("%s/" RR_EVENTS_FILE, trace);
    g_autoptr(GArray) list = g_array_new(false, false, sizeof(struct thread));
    struct threads threads = {.list = list};
    AUTO_STREAM stream = {0};

    *summary = (struct trace_summary){0};
    if (!header_read_cpu(trace, &summary->cpu, error) || !stream_open(&stream, path, error))
        return false;
    read_events(&stream, summary, &threads);
    summary->kill_tag = threads.kill_tag;
    if (stream.is_damaged || !summary->events)
        return set_error(error, "%s is damaged", path);
    if (repair && !repair_tail(path, &stream, &threads, summary))
        return set_error(error, "cannot write %s: %m", path);
    if (repair && threads.last_tag && !killed_thread_move_exit_last(trace, error))
        return false;
    return !repair || summary->has_ticks || header_clear_forced_tick(trace, error);
}

bool events_read_summary(const char *trace, struct trace_summary *summary, GError **error)
{
    return scan_trace(trace, summary, false, error);
}

bool events_repair(const char *trace, struct trace_summary *summary, GError **error)
{
    return scan_trace(trace, summary ? summary : &(struct trace_summary){0}, true, error);
}

uint64_t events_find_last_exec(const char *trace, pid_t pid)
{
    g_autofree char *path = g_strdup_printf("%s/" RR_TASKS_FILE, trace);
    g_autoptr(GByteArray) message = g_byte_array_new();
    AUTO_STREAM stream = {0};
    uint64_t event = 0, exec_count = 0;

    stream_open(&stream, path, NULL);
    while (capnp_read(&stream, message)) {
        struct capnp_object task = capnp_get_root(message);

        if (capnp_get(task, TASK_KIND) == TASK_EXEC && exec_count++ &&
            capnp_get(task, TASK_TID) == (uint32_t)pid)
            event = capnp_get(task, TASK_EVENT);
    }
    return event;
}
