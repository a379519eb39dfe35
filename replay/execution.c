/* With ticks, rr has checkpoints of its own. Without them, these use scan.h and checkpoints.h. */
#include "replay/execution.h"

#include "replay/call_markers.h"
#include "replay/checkpoints.h"
#include "replay/scan.h"

static bool restore_and_run(struct replay_process *process, const struct checkpoint *checkpoint,
                            struct position *position, GError **error)
{
    if ((checkpoint && !checkpoint_restore(process, checkpoint, error)) ||
        !scan_forward(process, &(struct scan){.end = position}, error))
        return false;
    process->stop = position->stop;
    if (replay_is_alive(process))
        replay_select_stopped_thread(process);
    return true;
}

bool replay_run(struct replay_process *process, const breakpoint_set *breakpoints,
                const struct resume_request *request, GError **error)
{
    g_autoptr(breakpoint_set) set =
        g_array_copy((GArray *)breakpoints); /* it may be the process's */
    struct scan scan = {.breakpoints = set,
                        .counts_signals = true,
                        .request = *request,
                        .hit_limit = 1,
                        .step_limit = 1};

    process->is_interrupted = false;
    if (!process->control) {
        if (!replay_set_breakpoints(process, set, error))
            return false;
        replay_resume(process, request);
        return replay_wait(process, error);
    }
    /* Once rr has let the process exit, it returns to a checkpoint only by way of the start. */
    if (replay_is_at_end(process)) {
        process->stop = (struct stop_event){.kind = STOP_EXITED};
        return true;
    }
    bool succeeded = scan_forward(process, &scan, error);
    g_autoptr(replay_position) hit = scan.last_hit, position = position_ref(process->position);

    if (succeeded && process->has_faulted_in_probe)
        succeeded =
            restore_and_run(process, checkpoint_find_before(process, position), position, error);
    if (succeeded && hit)
        process->stop = scan.last_stop;
    else if (process->is_interrupted && replay_is_alive(process) && !replay_is_at_end(process))
        process->stop = hit ? scan.last_stop : (struct stop_event){.thread = process->stop.thread};
    if (replay_is_alive(process))
        replay_set_breakpoints(process, set, NULL);
    return succeeded;
}

bool replay_continue(struct replay_process *process, const breakpoint_set *breakpoints,
                     GError **error)
{
    if (!replay_is_at_end(process) &&
        !replay_run(process, breakpoints, &(struct resume_request){.action = RESUME_CONTINUE},
                    error))
        return false;
    return !replay_is_at_end(process) ||
           replay_set_error(process, error, "came to the end of its recording first");
}

struct position *replay_save_position(struct replay_process *process)
{
    if (process->is_broken || process->has_rr_exited)
        return NULL;
    if (process->control || !process->target->summary.has_ticks)
        return position_ref(process->position);
    return replay_is_at_end(process) ? NULL : replay_create_mark(process);
}

/* Whether the replay is between `checkpoint` and `position`, and can simply continue. */
static bool is_on_the_way(const struct replay_process *process, const struct position *checkpoint,
                          const struct position *position)
{
    const struct position *current = process->position;

    if (!replay_is_alive(process) || process->has_faulted_in_probe)
        return false;
    for (const struct position *node = position; node; node = node->parent) {
        if (position_is_same(node, current))
            return true;
        if (node == checkpoint)
            return false;
    }
    return current->kind != POSITION_END && current->event < position->event &&
           (current->event > checkpoint->event ||
            (current->event == checkpoint->event && current->seconds >= checkpoint->seconds));
}

bool replay_go_to(struct replay_process *process, struct position *position, GError **error)
{
    G_GNUC_UNUSED g_autoptr(replay_position) reference = position_ref(position);

    process->is_interrupted = false;
    if (position->kind == POSITION_MARK) {
        g_autofree char *argument = g_strdup_printf("c%lu", position->count);

        replay_restart(process, argument);
        return replay_check_status(process, error);
    }
    const struct checkpoint *checkpoint = checkpoint_find_at(process, position);

    if (!checkpoint)
        checkpoint = checkpoint_find_before(process, position);
    return restore_and_run(
        process, is_on_the_way(process, checkpoint->position, position) ? NULL : checkpoint,
        position, error);
}

struct replay_process *replay_start_before_final_kill(const struct replay_process *failed,
                                                      GError **error)
{
    struct replay_process *process = replay_start(failed->engine, replay_get_rank(failed), error);
    g_autoptr(replay_position) end = position_new(
        (struct position){POSITION_EVENT, failed->control->event, .seconds = failed->seconds});

    if (!process || !scan_forward(process, &(struct scan){.end = end}, error)) {
        replay_free(process);
        return NULL;
    }
    end->stop = process->stop;
    return process;
}

static bool reverse_past_call(struct replay_process *process, uint32_t call, GError **error)
{
    struct call_marker marker = get_begin_marker(process, call);
    g_autoptr(breakpoint_set) set =
        breakpoint_set_add(breakpoint_set_new(), make_marker_watchpoint(marker));

    while (process->stop.kind != STOP_HISTORY_START && is_marker_reached(process, marker))
        if (!replay_run(process, set, &(struct resume_request){.action = RESUME_REVERSE_CONTINUE},
                        error))
            return false;
    return true;
}

bool replay_rewind(struct replay_process *process, uint32_t call, GError **error)
{
    bool is_before = call && replay_is_alive(process) && !replay_is_at_end(process) &&
                     read_last_call(process) < call;
    const struct checkpoint *best = NULL;

    process->is_interrupted = false;
    for (guint i = 0; i < process->checkpoints->len; i++) {
        const struct checkpoint *next = &g_array_index(process->checkpoints, struct checkpoint, i);

        if (!best || (next->call < call && (next->call > best->call ||
                                            (next->call == best->call &&
                                             next->position->seconds > best->position->seconds))))
            best = next;
    }
    if (is_before && (!best || read_last_call(process) >= best->call))
        return true;
    if (best && replay_is_alive(process) && position_is_same(best->position, process->position))
        return true;
    if (best)
        return checkpoint_restore(process, best, error);
    if (call && process->target->summary.has_ticks && replay_is_alive(process) &&
        markers_locate(process))
        return reverse_past_call(process, call, error);
    if (process->start_mark)
        return replay_go_to(process, process->start_mark, error);
    replay_restart(process, "");
    return replay_check_status(process, error);
}
