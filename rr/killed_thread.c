/*
 * rr shows a kill to gdb when the last thread exits. It records the running thread's exit first, so
 * that thread's stack would be gone by then. This reorders the exits at the end of the trace.
 */
#include "rr/killed_thread.h"

#include "common/position_format.h"
#include "rr/frame.h"

/* The events after the last position. */
struct trace_tail {
    uint64_t tag;
    uint32_t killed_tid;             /* 0 unless these events only end the threads */
    struct stream_position position; /* of the first */
    GArray *exited_tids;             /* of uint32_t */
    GHashTable
        *returned_tids; /* of threads that left a system call. A second means that one ran on */
    uint64_t seconds;
};

static bool is_dying_thread_event(struct trace_tail *tail, uint64_t kind, uint32_t tid)
{
    return kind == SCHED || kind == FLUSH || kind == RESET ||
           (kind == SYSCALL && g_hash_table_add(tail->returned_tids, GUINT_TO_POINTER(tid)));
}

static void update_tail(struct trace_tail *tail, struct capnp_object frame,
                        struct stream_position next_position)
{
    uint64_t kind = capnp_get(frame, FRAME_KIND), tag = frame_get_register(frame, gs_base);
    uint32_t tid = capnp_get(frame, FRAME_TID);

    tail->seconds = capnp_get(frame, FRAME_SECONDS);
    if (is_position_tag(tag) && tag > tail->tag) {
        tail->tag = tag;
        tail->killed_tid = kind == SCHED ? tid : 0;
        tail->position = next_position;
        g_array_set_size(tail->exited_tids, 0);
        g_hash_table_remove_all(tail->returned_tids);
    } else if (kind == EXIT && tail->killed_tid) {
        g_array_append_val(tail->exited_tids, tid);
    } else if (!tail->exited_tids->len || !is_dying_thread_event(tail, kind, tid)) {
        tail->killed_tid = 0;
    }
}

bool killed_thread_move_exit_last(const char *trace, GError **error)
{
    g_autofree char *path = g_build_filename(trace, RR_EVENTS_FILE, NULL);
    g_autoptr(GByteArray) message = g_byte_array_new(), events = g_byte_array_new();
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GHashTable) returned_tids = g_hash_table_new(NULL, NULL);
    struct trace_tail tail = {.exited_tids = tids, .returned_tids = returned_tids};
    AUTO_STREAM stream = {0};

    if (!stream_open(&stream, path, error))
        return false;
    while (capnp_read(&stream, message))
        update_tail(&tail, capnp_get_root(message), stream.position);
    if (!tail.killed_tid || tids->len < 2 || g_array_index(tids, uint32_t, 0) != tail.killed_tid)
        return true;
    for (guint i = tids->len; i-- > 0;) {
        struct capnp_object frame = frame_create(message, g_array_index(tids, uint32_t, i), EXIT);

        capnp_set(frame, FRAME_SECONDS, tail.seconds);
        capnp_write(message, events);
    }
    return stream_replace_tail(path, tail.position, events) ||
           set_error(error, "cannot write %s: %m", path);
}
