/* An engine is not thread-safe, so each thread gets a copy that owns a single replay. */
#include "replay/parallel.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "replay/call_markers.h"
#include "replay/verification.h"

enum { POLL_INTERVAL_MS = 20 };

struct advance_task {
    struct replay_engine engine;
    struct call_id goal;
    GThread *thread;
    _Atomic uint32_t last_call;
    atomic_bool is_running;
};

size_t count_concurrent_replays(const struct recording *recording, uint64_t memory)
{
    uint64_t largest = 1;
    cpu_set_t allowed;

    for (size_t i = 0; i < recording->rank_count; i++)
        largest = MAX(largest, estimate_replay_memory(&recording->ranks[i]));
    sched_getaffinity(0, sizeof allowed, &allowed);
    return CLAMP(memory / largest, 1, (size_t)CPU_COUNT(&allowed));
}

void restore_unprepared_ranks(const struct replay_engine *engine, progress_callback *on_progress)
{
    const struct recording *recording = engine->recording;
    g_autofree struct rank **ranks = g_new(struct rank *, recording->rank_count);
    g_autofree GError **errors = g_new0(GError *, recording->rank_count);
    size_t count = 0;

    for (size_t i = 0; i < recording->rank_count; i++)
        if (!(engine->targets && engine->targets[i].rank) &&
            trace_has_trampolines(recording->ranks[i].trace))
            ranks[count++] = &recording->ranks[i];
    if (count > 1)
        restore_ranks(ranks, count, &engine->rr, on_progress, errors);
    for (size_t i = 0; i < count; i++)
        g_clear_error(&errors[i]);
}

static void store_progress(struct replay_engine *engine, G_GNUC_UNUSED int rank, uint32_t call)
{
    ((struct advance_task *)engine->context)->last_call = call;
}

static void *run_task(void *context)
{
    struct advance_task *task = context;

    replay_release(start_at_call(&task->engine, task->goal.rank, task->goal.number, NULL));
    task->is_running = false;
    return NULL;
}

void transfer_process(struct replay_process *process, struct replay_engine *engine)
{
    process->engine->processes = g_list_remove(process->engine->processes, process);
    process->engine = engine;
    engine->processes = g_list_prepend(engine->processes, process);
}

/* rr is killed when the thread that started it exits, so the caller's thread acquires the replay.
 */
static void start_task(struct advance_task *task, struct replay_engine *engine, size_t task_count,
                       int cancel_fd)
{
    struct replay_process *process = replay_acquire(engine, task->goal.rank, NULL);

    if (!process || !replay_is_alive(process) || read_last_call(process) >= task->goal.number) {
        replay_release(process);
        return;
    }
    task->engine =
        (struct replay_engine){engine->recording,
                               engine->rr,
                               engine->targets,
                               .on_output = engine->on_output,
                               .interrupt_fd = cancel_fd,
                               .context = task,
                               .on_progress = store_progress,
                               .checkpoint_budget = MAX(engine->checkpoint_budget / task_count, 1)};
    transfer_process(process, &task->engine);
    process->goal_call = task->goal.number;
    replay_release(process);
    task->is_running = true;
    task->thread = start_thread(run_task, task);
}

/* Returns false if the client interrupts the wait. */
static bool wait_for_task(struct replay_engine *engine, const struct advance_task *task)
{
    while (task->is_running) {
        if (poll(&(struct pollfd){engine->interrupt_fd, POLLIN, 0}, 1, POLL_INTERVAL_MS) > 0 &&
            (!engine->read_interrupt || engine->read_interrupt(engine) != INTERRUPT_NONE))
            return false;
        if (engine->on_progress)
            engine->on_progress(engine, task->goal.rank, task->last_call);
    }
    return true;
}

bool advance_idle_replays(struct replay_engine *engine, const struct call_id *calls, size_t count,
                          GError **error)
{
    g_autofree struct advance_task *tasks = g_new0(struct advance_task, count);
    int cancel_fd = eventfd(0, EFD_CLOEXEC);
    bool is_complete = true;

    for (size_t i = 0; i < count; i++) {
        tasks[i].goal = calls[i];
        start_task(&tasks[i], engine, count, cancel_fd);
    }
    for (size_t i = 0; i < count && is_complete; i++)
        is_complete = wait_for_task(engine, &tasks[i]);
    eventfd_write(cancel_fd, 1);
    for (size_t i = 0; i < count; i++) {
        g_clear_pointer(&tasks[i].thread, g_thread_join);
        if (tasks[i].engine.processes)
            transfer_process(tasks[i].engine.processes->data, engine);
    }
    close(cancel_fd);
    return is_complete || set_error(error, "The replay was interrupted.");
}
