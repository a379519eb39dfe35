/* A worker thread compares one rank at a time, with a replay of it in each recording. */
#include "replay/comparison.h"

#include <unistd.h>

#include "replay/memory_capture.h"
#include "replay/process.h"
#include "replay/verification.h"

enum { PROGRESS_INTERVAL_US = 10000 };

struct pending_message {
    uint32_t calls[RUN_COUNT];
    struct message messages[RUN_COUNT];
    struct order_difference recent_order;
};

struct rank_comparison {
    struct comparison *comparison;
    struct rank_difference *difference;
    struct comparison_totals totals;
    struct alignment alignment;
    struct replay_engine engines[RUN_COUNT];
    struct memory_capture *captures[RUN_COUNT];
    GError *open_error;
    ARRAY(struct pending_message) queue;
    uint32_t first_pending;
    GHashTable *site_verdicts;      /* 1 plus whether it is ignored */
    _Atomic uint32_t compared_call; /* in the first run */
};

struct worker_pool {
    struct rank_comparison *tasks;
    size_t task_count;
    atomic_size_t next_task, done_count;
};

static void add_unknown(struct comparison_totals *totals, uint64_t count, const char *reason)
{
    totals->unknown_count += count;
    if (!totals->unknown_reason)
        totals->unknown_reason = g_strdup(reason);
}

static bool open_captures(struct rank_comparison *task)
{
    for (int run = 0; run < RUN_COUNT && !task->open_error; run++)
        if (!task->captures[run])
            task->captures[run] =
                capture_open(&task->engines[run], task->alignment.rank, &task->open_error);
    return !task->open_error;
}

static void request_messages(struct rank_comparison *task)
{
    const struct aligned_run *runs = task->alignment.runs;

    for (uint32_t i = 0; i < runs[0].messages.count; i++) {
        const struct message *first = &runs[0].messages.items[i];
        const struct message *second = &runs[1].messages.items[i];

        if (!first->size && !second->size) {
            task->totals.equal_count += !task->alignment.compares_results;
        } else if (!is_message_readable(first) || !is_message_readable(second)) {
            add_unknown(&task->totals, 1, "The journal does not have the layout of a buffer.");
        } else if (!open_captures(task)) {
            add_unknown(&task->totals, 1, task->open_error->message);
        } else {
            *array_append(task->queue) =
                (struct pending_message){{runs[0].call.id.number, runs[1].call.id.number},
                                         {*first, *second},
                                         task->alignment.recent_order};
            capture_request(task->captures[0], &first->buffer, first->size, first->moment);
            capture_request(task->captures[1], &second->buffer, second->size, second->moment);
        }
    }
}

static bool is_ignored(struct rank_comparison *task, const uint32_t calls[RUN_COUNT])
{
    static GMutex mutex;
    const struct comparison *comparison = task->comparison;

    for (int run = 0; run < RUN_COUNT && comparison->is_call_ignored; run++) {
        struct call_id id = {task->alignment.rank, calls[run]};
        uint64_t key =
            (uint64_t)analysis_get_call(comparison->analyses[run], id).site * RUN_COUNT + run;

        if (!int_map_get(task->site_verdicts, key)) {
            G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&mutex);

            int_map_set(&task->site_verdicts, key,
                        1 + comparison->is_call_ignored(comparison->analyses[run], id,
                                                        comparison->context));
        }
        if (int_map_get(task->site_verdicts, key) > 1)
            return true;
    }
    return false;
}

static bool is_order_before(const struct order_difference *order, uint32_t call)
{
    return order->calls[0] && (!call || order->completed_by < call);
}

static void set_difference(struct rank_comparison *task, enum difference_kind kind,
                           const struct pending_message *pending)
{
    struct rank_difference *difference = task->difference;

    difference->kind = kind;
    memcpy(difference->calls, pending->calls, sizeof difference->calls);
    memcpy(difference->messages, pending->messages, sizeof difference->messages);
    difference->is_order_recent = is_order_before(&pending->recent_order, pending->calls[0]);
    if (difference->is_order_recent)
        difference->order = pending->recent_order;
    else if (is_order_before(&task->alignment.first_order, pending->calls[0]))
        difference->order = task->alignment.first_order;
}

static void compare_oldest_message(struct rank_comparison *task)
{
    const struct pending_message *pending = &task->queue.items[task->first_pending++];
    const uint8_t *bytes[RUN_COUNT];
    g_autoptr(GError) error = NULL;

    for (int run = 0; run < RUN_COUNT; run++)
        bytes[run] = capture_read(task->captures[run], error ? NULL : &error);
    atomic_store_explicit(&task->compared_call, pending->calls[0], memory_order_relaxed);
    if (error) {
        add_unknown(&task->totals, 1, error->message);
        return;
    }
    struct value_difference values =
        compare_values(&task->comparison->values, &pending->messages[0], bytes);

    if (values.different_count && !is_ignored(task, pending->calls)) {
        task->difference->values = values;
        set_difference(task, DIFFERENCE_VALUE, pending);
        return;
    }
    task->totals.equal_count++;
    task->totals.ignored_count += values.different_count > 0;
    task->totals.rounded_count += values.rounded_count > 0;
    task->totals.pointer_count += values.pointer_count > 0;
}

/* For a rank whose corresponding messages are all equal. */
static void set_journal_difference(struct rank_comparison *task)
{
    const struct alignment *alignment = &task->alignment;
    struct pending_message mismatch = {.recent_order = alignment->recent_order};

    for (int i = 0; i < RUN_COUNT; i++) {
        const struct aligned_run *run = &alignment->runs[i];

        mismatch.calls[i] = run->call.id.number;
        if (alignment->message_index < run->messages.count)
            mismatch.messages[i] = run->messages.items[alignment->message_index];
    }
    if (alignment->is_mismatch) {
        set_difference(task, DIFFERENCE_SEQUENCE, &mismatch);
    } else if (alignment->first_wildcard.calls[0]) {
        *task->difference =
            (struct rank_difference){alignment->rank, DIFFERENCE_MATCH,
                                     .order = alignment->first_wildcard, .is_order_recent = true};
        memcpy(task->difference->calls, alignment->first_wildcard.calls, sizeof mismatch.calls);
    }
}

static void compare_rank(struct rank_comparison *task)
{
    bool has_calls = true;

    while (!task->difference->kind && (has_calls || task->first_pending < task->queue.count)) {
        if (has_calls &&
            !(task->first_pending < task->queue.count &&
              (capture_is_full(task->captures[0]) || capture_is_full(task->captures[1])))) {
            if ((has_calls = alignment_advance(&task->alignment)))
                request_messages(task);
        } else {
            compare_oldest_message(task);
            array_compact_queue(task->queue, task->first_pending);
        }
    }
    if (!task->difference->kind)
        set_journal_difference(task);
    for (int run = 0; run < RUN_COUNT; run++) {
        capture_close(task->captures[run]);
        replay_free_all(&task->engines[run]);
    }
    alignment_clear(&task->alignment);
    array_free(task->queue);
    g_clear_error(&task->open_error);
    g_clear_pointer(&task->site_verdicts, g_hash_table_unref);
    task->compared_call = UINT32_MAX;
}

static void *run_worker(void *context)
{
    struct worker_pool *pool = context;

    for (size_t i; (i = pool->next_task++) < pool->task_count; pool->done_count++)
        compare_rank(&pool->tasks[i]);
    return NULL;
}

static void report_progress(const struct comparison *comparison, const struct worker_pool *pool)
{
    g_autofree char *detail =
        g_strdup_printf("comparing, %zu of %zu ranks", pool->done_count, pool->task_count);
    double sum = 0;

    for (size_t i = 0; i < pool->task_count; i++)
        sum += MIN(0.99, (double)pool->tasks[i].compared_call /
                             analysis_get_call_count(comparison->analyses[0],
                                                     comparison->ranks.items[i].rank));
    comparison->on_progress(sum / (double)pool->task_count, detail);
}

static void run_workers(const struct comparison *comparison, struct worker_pool *pool)
{
    size_t count = MIN(g_get_num_processors(), pool->task_count);
    g_autofree GThread **workers = g_new(GThread *, count);

    for (size_t i = 0; i < count; i++)
        workers[i] = start_thread(run_worker, pool);
    for (; pool->done_count < pool->task_count; usleep(PROGRESS_INTERVAL_US))
        report_progress(comparison, pool);
    for (size_t i = 0; i < count; i++)
        g_thread_join(workers[i]);
    comparison->on_progress(1, "");
}

/* Lists the ranks that have calls in both runs. With different rank counts, one suffices. */
static void select_ranks(struct comparison *comparison)
{
    g_autofree char *reason = NULL;
    uint64_t missing_count = 0;

    for (int run = 0; run < RUN_COUNT; run++) {
        const struct recording *recording = comparison->engines[run]->recording;

        for (size_t i = 0; i < recording->rank_count; i++) {
            int rank = recording->ranks[i].number;
            bool is_in_other =
                recording_find_rank(comparison->engines[!run]->recording, rank, NULL);
            bool has_calls = analysis_get_call_count(comparison->analyses[run], rank);

            if (has_calls && analysis_get_call_count(comparison->analyses[!run], rank)) {
                if (!run)
                    *array_append(comparison->ranks) = (struct rank_difference){.rank = rank};
            } else if ((!run || !is_in_other) && !missing_count++) {
                reason = g_strdup_printf(
                    "Rank %d has no journal in %s.", rank,
                    comparison->engines[has_calls ? !run : run]->recording->directory);
            }
        }
    }
    for (int run = 0; run < RUN_COUNT && comparison->ranks.count; run++)
        comparison->world_sizes[run] =
            get_world_size(comparison->analyses[run], comparison->ranks.items[0].rank);
    if (comparison->world_sizes[0] != comparison->world_sizes[1])
        comparison->ranks.count = 1;
    else
        add_unknown(&comparison->totals, missing_count, reason);
}

/* Workers prepare the other targets. Restoring or streaming payloads must not run concurrently. */
static void prepare_engine(struct comparison *comparison, struct replay_engine *engine)
{
    const struct recording *recording = engine->recording;
    g_autofree char *list = comparison->ranks.count == 1
                                ? g_strdup_printf("%d", comparison->ranks.items[0].rank)
                                : NULL;

    restore_listed_ranks(recording, list, &engine->rr, comparison->on_progress);
    if (!engine->targets)
        engine->targets = g_new0(struct replay_target, recording->rank_count);
    ARRAY_FOREACH (difference, comparison->ranks)
        if (trace_has_trampolines(recording_find_rank(recording, difference->rank, NULL)->trace))
            engine_get_target(engine, difference->rank, NULL);
}

static void add_totals(struct comparison_totals *totals, const struct rank_comparison *task)
{
    totals->equal_count += task->totals.equal_count;
    totals->rounded_count += task->totals.rounded_count;
    totals->pointer_count += task->totals.pointer_count;
    totals->ignored_count += task->totals.ignored_count;
    totals->skipped_count += task->alignment.skipped_count;
    totals->has_completion_order_difference |= task->alignment.first_order.calls[0] > 0;
    add_unknown(totals, task->totals.unknown_count, task->totals.unknown_reason);
    g_free(task->totals.unknown_reason);
}

bool compare_recordings(struct comparison *comparison, GError **error)
{
    select_ranks(comparison);
    if (!comparison->ranks.count)
        return set_error(error, "no rank has a journal of MPI calls in both %s and %s.",
                         comparison->engines[0]->recording->directory,
                         comparison->engines[1]->recording->directory);
    g_autofree struct rank_comparison *tasks =
        g_new0(struct rank_comparison, comparison->ranks.count);

    for (int run = 0; run < RUN_COUNT; run++) {
        prepare_engine(comparison, comparison->engines[run]);
        comparison->values.recordings[run] = comparison->engines[run]->recording;
    }
    for (uint32_t i = 0; i < comparison->ranks.count; i++) {
        tasks[i].comparison = comparison;
        tasks[i].difference = &comparison->ranks.items[i];
        tasks[i].alignment.rank = tasks[i].difference->rank;
        tasks[i].alignment.compares_results =
            comparison->world_sizes[0] != comparison->world_sizes[1];
        for (int run = 0; run < RUN_COUNT; run++) {
            tasks[i].alignment.runs[run].analysis = comparison->analyses[run];
            tasks[i].engines[run] = *comparison->engines[run];
            tasks[i].engines[run].processes = NULL;
            tasks[i].engines[run].checkpoint_budget /=
                (uint64_t)RUN_COUNT * MIN(g_get_num_processors(), comparison->ranks.count);
        }
    }
    run_workers(comparison, &(struct worker_pool){tasks, .task_count = comparison->ranks.count});
    for (uint32_t i = 0; i < comparison->ranks.count; i++)
        add_totals(&comparison->totals, &tasks[i]);
    comparison->first = find_first_difference(comparison->analyses, comparison->values.recordings,
                                              comparison->ranks.items, comparison->ranks.count);
    return true;
}
