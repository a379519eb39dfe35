/* Searches all ranks concurrently for occurrences, and then traces the earliest. */
#include "replay/nan.h"

#include <math.h>

#include "analysis/first_difference.h"
#include "analysis/user_frames.h"
#include "replay/modules.h"
#include "replay/parallel.h"
#include "replay/verification.h"

enum { PROGRESS_MICROSECONDS = 100000 };

/* An engine is not thread-safe, so each rank has its own while it is searched. */
struct rank_task {
    struct replay_engine engine;
    int rank;
    _Atomic uint32_t last_call;
    GError *error;
};

struct nan_search {
    struct occurrence_search shared;
    struct replay_engine *engine;
    struct rank_task *tasks;
    bool (*search_rank)(struct occurrence_search *, struct replay_engine *, int, GError **);
    GThreadPool *pool; /* rr is killed when the thread that started it exits */
    GAsyncQueue *finished_tasks;
    progress_callback *on_progress;
};

static void store_progress(struct replay_engine *engine, G_GNUC_UNUSED int rank, uint32_t call)
{
    ((struct rank_task *)engine->context)->last_call = call;
}

static void run_task(void *data, void *context)
{
    struct rank_task *task = data;
    struct nan_search *search = context;

    g_clear_error(&task->error);
    search->search_rank(&search->shared, &task->engine, task->rank, &task->error);
    if (search->search_rank == search_messages)
        replay_free_all(&task->engine);
    g_async_queue_push(search->finished_tasks, task);
}

static void report_progress(const struct nan_search *search, const char *detail)
{
    double done = 0, total = 1;

    for (size_t i = 0; i < search->engine->recording->rank_count; i++) {
        uint32_t count = analysis_get_call_count(search->shared.analysis, search->tasks[i].rank);

        done += MIN(search->tasks[i].last_call, count);
        total += count;
    }
    search->on_progress(done / total, detail);
}

static bool search_ranks(struct nan_search *search, const char *detail, GError **error)
{
    size_t count = search->engine->recording->rank_count;
    const GError *first_error = NULL;

    for (size_t i = 0; i < count; i++) {
        search->tasks[i].last_call = 0;
        g_thread_pool_push(search->pool, &search->tasks[i], NULL);
    }
    for (size_t finished_count = 0; finished_count < count;) {
        struct rank_task *task =
            g_async_queue_timeout_pop(search->finished_tasks, PROGRESS_MICROSECONDS);

        if (task) {
            task->last_call = UINT32_MAX;
            first_error = first_error ? first_error : task->error;
            finished_count++;
        }
        report_progress(search, detail);
    }
    /* A NaN that the other ranks show is still worth tracing. */
    return !first_error || search->shared.occurrences->len ||
           set_error(error, "%s", first_error->message);
}

/* An infinity is often intended, so any NaN comes first. */
static int compare_occurrences(const void *left_pointer, const void *right_pointer)
{
    const struct occurrence *left = left_pointer, *right = right_pointer;

    if (left->is_nan != right->is_nan)
        return right->is_nan - left->is_nan;
    if (left->time != right->time)
        return left->time < right->time ? -1 : 1;
    return left->call.rank - right->call.rank;
}

/* Call times are sampled, so the search can begin at a message that only passed the value on. */
static void start_path_at_first_send(struct nan_result *result)
{
    GArray *steps = result->origin.steps;

    for (guint end = steps->len; end > 0 && !result->origin.nan_operation.name; end--) {
        const struct origin_step *step = &g_array_index(steps, struct origin_step, end - 1);

        if (step->kind == STEP_SENT) {
            result->occurrence.call = step->call;
            g_array_remove_range(steps, 0, end);
            return;
        }
    }
}

static bool trace_occurrence(struct nan_search *search, struct occurrence occurrence,
                             struct nan_result *result, GError **error)
{
    struct analysis *analysis = search->shared.analysis;
    struct replay_process *process =
        occurrence.process ? g_steal_pointer(&occurrence.process)
                           : start_search_at_call(search->engine, occurrence.call, error);
    struct origin_query query = {occurrence.location, true, .is_trapped = occurrence.is_trapped};

    if (!process)
        return false;
    process->engine->on_progress = search->engine->on_progress;
    result->occurrence = occurrence;
    result->stack = occurrence.kind == OCCURRENCE_MESSAGE
                        ? analysis_get_stack(analysis, occurrence.call.rank,
                                             analysis_get_call(analysis, occurrence.call).site)
                        : replay_unwind_stack(analysis, process, 0);
    bool succeeded = origin_find(analysis, process, &query, &result->origin, error);

    if (result->origin.store != process)
        replay_release(result->origin.store);
    result->origin.store = NULL;
    replay_release(process);
    result->is_found =
        succeeded && (occurrence.is_nan || result->origin.stop_reason != ORIGIN_CONSTANT);
    result->has_constant_infinity |= succeeded && !result->is_found;
    if (result->is_found && occurrence.kind == OCCURRENCE_MESSAGE)
        start_path_at_first_send(result);
    if (!result->is_found)
        origin_clear(&result->origin);
    return succeeded;
}

/* Times are too coarse to order the sorted messages with a NaN, of which a rank has at most one. */
static void move_independent_message_first(struct analysis *analysis, GArray *occurrences)
{
    struct occurrence *items = (void *)occurrences->data;
    g_autofree struct call_id *calls = g_new(struct call_id, occurrences->len);
    size_t count = 0;

    for (;
         count < occurrences->len && items[count].is_nan && items[count].kind == OCCURRENCE_MESSAGE;
         count++)
        calls[count] = items[count].call;
    if (count)
        items[0] = items[find_independent_call(analysis, calls, count)];
}

static bool trace_occurrences(struct nan_search *search, struct nan_result *result, GError **error)
{
    GArray *occurrences = search->shared.occurrences;
    g_autoptr(GHashTable) traced_lines = g_hash_table_new(g_str_hash, g_str_equal);

    search->on_progress(1, "");
    g_array_sort(occurrences, compare_occurrences);
    move_independent_message_first(search->shared.analysis, occurrences);
    for (guint i = 0; i < occurrences->len && !result->is_found; i++) {
        struct occurrence occurrence = g_array_index(occurrences, struct occurrence, i);

        /* Each trace costs a replay, and all ranks usually send the same constant from a line. */
        if (occurrence.kind == OCCURRENCE_MESSAGE &&
            !g_hash_table_add(traced_lines, (char *)analysis_get_user_location(
                                                search->shared.analysis, occurrence.call)
                                                .frame->location))
            continue;
        if (!trace_occurrence(search, occurrence, result, error))
            return false;
    }
    g_array_set_size(occurrences, 0);
    return true;
}

bool find_nan(struct analysis *analysis, struct replay_engine *engine,
              progress_callback *on_progress, struct nan_result *result, GError **error)
{
    const struct recording *recording = engine->recording;
    size_t thread_count =
        MIN(count_concurrent_replays(recording, engine->checkpoint_budget), recording->rank_count);
    g_autofree struct rank_task *tasks = g_new0(struct rank_task, recording->rank_count);
    g_autoptr(GArray) occurrences = g_array_new(false, false, sizeof(struct occurrence));
    g_autoptr(GAsyncQueue) finished_tasks = g_async_queue_new();
    struct nan_search search = {
        {.analysis = analysis, .occurrences = occurrences, .first_nan_time = INFINITY},
        engine,
        tasks,
        search_messages,
        .finished_tasks = finished_tasks,
        .on_progress = on_progress};

    *result = (struct nan_result){0};
    restore_listed_ranks(recording, NULL, &engine->rr, on_progress);
    /* This also allocates the targets, which the tasks share. */
    if (!engine_get_target(engine, recording->ranks[0].number, error) ||
        !(search.pool = g_thread_pool_new(run_task, &search, (int)thread_count, true, error)))
        return false;
    for (size_t i = 0; i < recording->rank_count; i++) {
        tasks[i].rank = recording->ranks[i].number;
        tasks[i].engine = *engine;
        tasks[i].engine.processes = NULL;
        tasks[i].engine.context = &tasks[i];
        tasks[i].engine.on_progress = store_progress;
        tasks[i].engine.checkpoint_budget = MAX(engine->checkpoint_budget / thread_count, 1);
    }
    bool succeeded = search_ranks(&search, "searching the messages", error) &&
                     trace_occurrences(&search, result, error);

    search.search_rank = search_output_and_failure;
    succeeded =
        succeeded && (result->is_found || (search_ranks(&search, "searching the output", error) &&
                                           trace_occurrences(&search, result, error)));
    result->unread_count = search.shared.unread_count;
    replay_free_all(engine);
    for (size_t i = 0; i < recording->rank_count; i++)
        replay_free_all(&tasks[i].engine);
    g_thread_pool_free(search.pool, false, true);
    for (size_t i = 0; i < recording->rank_count; i++)
        g_clear_error(&tasks[i].error);
    return succeeded;
}
