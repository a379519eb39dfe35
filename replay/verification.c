/* Opens ranks in parallel, and replays them alone or in groups. */
#include "replay/verification.h"

#include <sched.h>
#include <unistd.h>

#include "common/settings.h"
#include "recording/rank_list.h"
#include "replay/group.h"
#include "replay/restore.h"

struct rank_task {
    struct rank *rank;
    struct replay_target target;
    GError **error;
    atomic_bool is_ready; /* to replay alone */
    atomic_bool is_claimed, is_done;
};

struct batch {
    const struct rr *rr;
    struct rank_task *tasks;
    size_t count;
    bool verifies;
    progress_callback *on_progress;
    size_t group_size; /* of the group replay that is running */
    atomic_size_t next_to_open, worker_count;
    atomic_bool is_cpu_busy[CPU_SETSIZE]; /* rr replays on the recorded CPU */
};

size_t *partition_ranks(struct rank *const *ranks, size_t count)
{
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    size_t *partition = g_new0(size_t, count), part_count = 0;

    for (size_t i = 0; i < count; i++) {
        const struct rank_metadata *metadata = &ranks[i]->metadata;
        bool spans_hosts =
            !g_strcmp0(metadata->payloads, settings[SETTING_PAYLOADS].choices[PAYLOADS_NONE]);
        char *key = spans_hosts || !metadata->host ? "" : metadata->host;

        if (!trace_has_trampolines(ranks[i]->trace)) {
            partition[i] = part_count++;
            continue;
        }
        if (!g_hash_table_contains(numbers, key))
            g_hash_table_insert(numbers, key, GSIZE_TO_POINTER(part_count++));
        partition[i] = GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, key));
    }
    return partition;
}

/* `group_progress` is in ranks. */
static void report_progress(const struct batch *batch, double group_progress)
{
    double sum = group_progress;
    size_t done_count = 0;

    for (const struct rank_task *task = batch->tasks; task < batch->tasks + batch->count; task++) {
        done_count += task->is_done;
        sum += task->is_done ? 1 : task->is_ready ? replay_get_progress(&task->target) : 0;
    }
    g_autofree char *detail = g_strdup_printf("%zu of %zu ranks", done_count, batch->count);
    batch->on_progress(sum / (double)batch->count, detail);
}

static void open_task(const struct batch *batch, struct rank_task *task)
{
    bool is_open = replay_open_target(&task->target, task->rank, batch->rr, task->error);
    const char *report = *task->rank->metadata.unsafe_reports;

    /* Such a replay can match in every register that rr compares, and still hold other data. */
    if (report && batch->verifies) {
        g_clear_error(task->error);
        is_open = set_error(task->error, "it used unsafe memory: %s", report);
    }
    task->is_ready = is_open && batch->verifies && !task->target.payloads.restored_path;
    task->is_done = !is_open;
}

/* Replays the ready ranks whose CPU is free. Returns whether any such rank may be left. */
static bool replay_ready_ranks(struct batch *batch)
{
    bool is_waiting = false;

    for (struct rank_task *task = batch->tasks; task < batch->tasks + batch->count; task++) {
        if (task->is_claimed || !task->is_ready)
            continue;
        int cpu = task->target.summary.cpu;
        atomic_bool unbound = false;
        atomic_bool *is_cpu_busy = cpu < 0 ? &unbound : &batch->is_cpu_busy[cpu % CPU_SETSIZE];

        if (atomic_exchange(is_cpu_busy, true)) {
            is_waiting = true;
            continue;
        }
        if (!atomic_exchange(&task->is_claimed, true)) {
            replay_run_to_end(&task->target, task->error);
            task->is_done = true;
        }
        *is_cpu_busy = false;
    }
    if (is_waiting)
        usleep(5000);
    return is_waiting;
}

static void *run_worker(void *context)
{
    struct batch *batch = context;

    for (size_t i; (i = batch->next_to_open++) < batch->count;)
        open_task(batch, &batch->tasks[i]);
    while (replay_ready_ranks(batch))
        continue;
    batch->worker_count--;
    return NULL;
}

static void run_workers(struct batch *batch)
{
    cpu_set_t allowed;

    sched_getaffinity(0, sizeof allowed, &allowed);
    size_t count = MIN((size_t)CPU_COUNT(&allowed), batch->count);

    batch->worker_count = count;
    g_autofree GThread **workers = g_new(GThread *, count);

    for (size_t i = 0; i < count; i++)
        workers[i] = start_thread(run_worker, batch);
    for (; batch->worker_count; usleep(10000))
        report_progress(batch, 0);
    for (size_t i = 0; i < count; i++)
        g_thread_join(workers[i]);
}

static void report_group_progress(double fraction, void *batch)
{
    report_progress(batch, fraction * (double)((struct batch *)batch)->group_size);
}

/* Ranks with nothing to regenerate are left to the workers. */
static void process_part(struct batch *batch, const size_t *partition, size_t part)
{
    g_autoptr(GPtrArray) targets = g_ptr_array_new(), tasks = g_ptr_array_new();
    g_autoptr(GError) error = NULL;
    bool needs_group = false;

    for (size_t i = 0; i < batch->count; i++) {
        if (partition[i] == part && !batch->tasks[i].is_done) {
            g_ptr_array_add(tasks, &batch->tasks[i]);
            g_ptr_array_add(targets, &batch->tasks[i].target);
            needs_group |= payloads_count_missing_bytes(&batch->tasks[i].target.payloads) > 0;
        }
    }
    g_autofree GError **errors = g_new0(GError *, tasks->len);

    batch->group_size = targets->len;
    if (needs_group && batch->verifies)
        group_replay_to_end((struct replay_target **)targets->pdata, targets->len,
                            report_group_progress, batch, errors);
    else if (needs_group)
        restore_targets((struct replay_target **)targets->pdata, targets->len, errors, &error);
    for (guint i = 0; i < tasks->len; i++) {
        struct rank_task *task = tasks->pdata[i];

        *task->error = error && !errors[i] ? g_error_copy(error) : errors[i];
        task->is_done = needs_group || !batch->verifies;
        task->is_ready = !task->is_done;
    }
}

static void process_ranks(struct batch *batch, struct rank *const *ranks, GError **errors)
{
    g_autofree struct rank_task *tasks = batch->tasks = g_new0(struct rank_task, batch->count);

    for (size_t i = 0; i < batch->count; i++) {
        tasks[i].rank = ranks[i];
        tasks[i].error = &errors[i];
    }
    run_workers(batch);
    g_autofree size_t *partition = partition_ranks(ranks, batch->count);

    for (size_t i = 0; i < batch->count; i++)
        if (!tasks[i].is_done && !tasks[i].is_ready)
            process_part(batch, partition, partition[i]);
    run_workers(batch);
    batch->on_progress(1, "");
    for (size_t i = 0; i < batch->count; i++)
        payloads_clear(&tasks[i].target.payloads);
}

void verify_ranks(struct rank *const *ranks, size_t count, const struct rr *rr,
                  progress_callback *on_progress, GError **errors)
{
    process_ranks(&(struct batch){rr, .count = count, true, on_progress}, ranks, errors);
}

void restore_ranks(struct rank *const *ranks, size_t count, const struct rr *rr,
                   progress_callback *on_progress, GError **errors)
{
    process_ranks(&(struct batch){rr, .count = count, false, on_progress}, ranks, errors);
}

void restore_listed_ranks(const struct recording *recording, const char *list, const struct rr *rr,
                          progress_callback *on_progress)
{
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    g_autofree GError **errors = g_new0(GError *, recording->rank_count);

    for (size_t i = 0; i < recording->rank_count; i++)
        if (rank_list_query(list, recording->ranks[i].number).contains &&
            trace_has_trampolines(recording->ranks[i].trace))
            g_ptr_array_add(ranks, &recording->ranks[i]);
    if (ranks->len)
        restore_ranks((struct rank **)ranks->pdata, ranks->len, rr, on_progress, errors);
    for (guint i = 0; i < ranks->len; i++)
        g_clear_error(&errors[i]);
}
