/* Plans each rank's replay, runs the replays in parallel, and turns their results into findings. */
#include "replay/buffer_check.h"

#include "analysis/symbols.h"
#include "analysis/user_frames.h"
#include "replay/buffer_samples.h"
#include "replay/verification.h"

/* MPI itself writes a receive buffer, so that is compared only across the gaps between calls. */
enum { MAX_GAPS = 3 };

/* A stop takes about a millisecond. These keep all stops near the time of a plain replay. */
enum { BASE_STOP_COUNT = 400, CALLS_PER_STOP = 100 };

struct buffer_check {
    struct check_report *report;
    const struct recording *recording;
    struct rank_check *ranks; /* parallel to recording->ranks */
    GThreadPool *pool;
};

static int compare_samples(const void *a, const void *b)
{
    const struct buffer_sample *left = a, *right = b;

    if (left->use.call != right->use.call)
        return left->use.call < right->use.call ? -1 : 1;
    if (left->low != right->low)
        return left->low < right->low ? -1 : 1;
    return (left->high > right->high) - (left->high < right->high);
}

static int compare_events(const void *a, const void *b)
{
    const struct sample_event *left = a, *right = b;

    if (left->call != right->call)
        return left->call < right->call ? -1 : 1;
    return (int)left->action - (int)right->action;
}

static void add_event(struct rank_check *check, struct buffer_sample *sample, uint32_t call,
                      enum sample_action action)
{
    *array_append(check->events) = (struct sample_event){call, action, sample};
}

/* A poll's markers are stored after MPI has run, and repeated empty polls have none. */
static void add_gap(struct rank_check *check, struct analysis *analysis,
                    struct buffer_sample *sample, struct call_id id)
{
    struct call call = analysis_get_call(analysis, id);

    id.number++;
    if (!call.returned || call.empty || analysis_get_call(analysis, id).polls)
        return;
    add_event(check, sample, call.id.number, SAMPLE_SNAPSHOT);
    add_event(check, sample, id.number, SAMPLE_COMPARE);
}

static void add_sample_events(struct rank_check *check, struct analysis *analysis, int rank,
                              struct buffer_sample *sample)
{
    uint32_t start = sample->use.call, end = sample->use.end_call;

    add_event(check, sample, start, SAMPLE_START);
    if (end == start)
        return;
    add_event(check, sample, end, SAMPLE_END);
    if (sample->use.last_synchronisation)
        add_event(check, sample, sample->use.last_synchronisation, SAMPLE_END);
    if (sample->use.is_window)
        return;
    if (!sample->use.is_written) {
        add_event(check, sample, end, SAMPLE_COMPARE);
        return;
    }
    for (uint32_t call = start; call + 1 < MIN(end, start + MAX_GAPS); call++)
        add_gap(check, analysis, sample, (struct call_id){rank, call});
    add_gap(check, analysis, sample, (struct call_id){rank, end - 1});
}

/* Plans the samples up to `max_ordinal`. Returns the number of stops that they need. */
static uint32_t plan_samples(struct rank_check *check, struct analysis *analysis, int rank,
                             const struct rank_samples *samples, uint32_t max_ordinal)
{
    uint32_t count = 0, stop_count = 1;

    check->samples.count = check->events.count = 0;
    ARRAY_FOREACH (use, samples->uses) {
        if (use->ordinal > max_ordinal)
            continue;
        const struct basic_type *type = buffer_get_uniform_type(&use->buffer);
        struct buffer_sample sample = {
            *use, analysis_get_call(analysis, (struct call_id){rank, use->call}).site,
            .has_basic_type = use->is_window || (type && type->size == use->buffer.extent)};

        buffer_get_bounds(&use->buffer, &sample.low, &sample.high);
        *array_append(check->samples) = sample;
    }
    qsort(check->samples.items, check->samples.count, sizeof *check->samples.items,
          compare_samples);
    ARRAY_FOREACH (sample, check->samples)
        if (!count || compare_samples(sample, &check->samples.items[count - 1]))
            check->samples.items[count++] = *sample;
    check->samples.count = count;
    ARRAY_FOREACH (sample, check->samples)
        add_sample_events(check, analysis, rank, sample);
    qsort(check->events.items, check->events.count, sizeof *check->events.items, compare_events);
    for (const struct sample_event *event = check->events.items + 1;
         event < check->events.items + check->events.count; event++)
        stop_count += event->call != event[-1].call ||
                      (event->action == SAMPLE_SNAPSHOT && event[-1].action != SAMPLE_SNAPSHOT);
    return stop_count;
}

static void plan_replay(struct rank_check *check, struct analysis *analysis, int rank,
                        const struct rank_samples *samples)
{
    uint32_t max_stop_count =
        BASE_STOP_COUNT + analysis_get_call_count(analysis, rank) / CALLS_PER_STOP;
    uint32_t max_ordinal = MAX_SAMPLE_ORDINAL;

    while (plan_samples(check, analysis, rank, samples, max_ordinal) > max_stop_count &&
           max_ordinal > 1)
        max_ordinal /= 2;
    ARRAY_FOREACH (sample, check->samples) {
        sample->runs = list_buffer_runs(&sample->use.buffer);
        if (sample->use.is_window)
            *array_append(sample->runs) = (struct byte_run){sample->low, sample->high};
    }
}

static void report_start_fault(struct check_report *report, struct call_id id,
                               const struct buffer_sample *sample)
{
    const struct allocation *allocation = &sample->allocation;
    struct finding finding = {FINDING_BUFFER_OVERRUN, .call = id};
    uint64_t span = sample->high - sample->low;

    if (sample->start_fault == FAULT_VARIABLE_OVERRUN)
        add_finding(report, finding, "the buffer spans %lu bytes, but '%s' ends after %lu of them",
                    span, allocation->variable, allocation->variable_high - sample->low);
    else if (sample->start_fault == FAULT_OVERRUN)
        add_finding(report, finding,
                    "the buffer spans %lu bytes, but its %s ends after %lu of them", span,
                    allocation->kind == ALLOCATION_FRAME ? "stack frame" : "heap allocation",
                    allocation->high - sample->low);
    else if (sample->start_fault == FAULT_UNMAPPED_END)
        add_finding(report, finding, "the buffer spans %lu bytes, and its end is not mapped", span);
    else if (sample->start_fault == FAULT_UNMAPPED_START)
        add_finding(report, (struct finding){FINDING_INVALID_ARGUMENT, .call = id},
                    "the buffer's address %#lx is not mapped", sample->low);
    else if (sample->start_fault == FAULT_UNALLOCATED)
        add_finding(report, (struct finding){FINDING_BUFFER_FREED, .call = id},
                    "the buffer is in heap memory that is not allocated");
}

/* Returns a new string: ", in update at solver.c:12", or "". */
static char *describe_store(struct analysis *analysis, int rank, const GArray *frames)
{
    struct stack stack =
        frames ? resolve_snapshot_stack(analysis, rank, frames, 0) : (struct stack){0};
    g_autofree char *location = stack.count ? describe_user_location(stack) : NULL;

    return location ? g_strconcat(", ", location, NULL) : g_strdup("");
}

static void report_pending_fault(struct check_report *report, struct call_id id,
                                 const struct buffer_sample *sample)
{
    bool is_modified = sample->pending_fault == FAULT_MODIFIED;
    struct finding finding = {is_modified ? FINDING_BUFFER_MODIFIED : FINDING_BUFFER_FREED, id,
                              .related = {id.rank, sample->use.end_call}};
    g_autofree char *store = describe_store(report->analysis, id.rank, sample->store_frames);
    const char *end = sample->use.is_window ? "the window is freed" : "the operation is complete";
    const char *memory = sample->use.is_window    ? "window's memory"
                         : sample->use.is_written ? "receive buffer"
                                                  : "send buffer";

    /* Many programs free it just before the window, when no access can reach it any more. */
    finding.is_warning = sample->use.is_window && sample->pending_fault == FAULT_FREED &&
                         sample->detected_at == sample->use.end_call;
    if (sample->pending_fault == FAULT_RETURNED)
        add_finding(report, finding,
                    "the %s is in the stack frame of a function that returns before %s", memory,
                    end);
    else if (sample->pending_fault)
        add_finding(report, finding, "the %s is %s before %s%s", memory,
                    is_modified ? "modified" : "freed", end, store);
}

static void report_results(struct check_report *report, int rank, struct rank_check *check)
{
    ARRAY_FOREACH (sample, check->samples) {
        struct call_id id = {rank, sample->use.call};

        report_start_fault(report, id, sample);
        report_pending_fault(report, id, sample);
        array_free(sample->runs);
        g_clear_pointer(&sample->store_frames, g_array_unref);
    }
    if (check->error)
        *array_append(report->skipped) =
            g_strdup_printf("The buffers' memory was not fully checked on rank %d: %s", rank,
                            check->error->message);
    g_clear_error(&check->error);
    array_free(check->samples);
    array_free(check->events);
}

static void run_rank_check(void *check, G_GNUC_UNUSED void *context)
{
    examine_samples(check);
}

struct buffer_check *buffer_check_start(struct check_report *report, struct recording *recording,
                                        const struct rank_samples *samples,
                                        progress_callback *on_progress)
{
    g_autoptr(GError) error = NULL;
    struct rr rr;

    if (!rr_require(&rr, &error)) {
        *array_append(report->skipped) =
            g_strdup_printf("The buffers' memory was not checked: %s", error->message);
        return NULL;
    }
    restore_listed_ranks(recording, NULL, &rr, on_progress);
    struct buffer_check check = {
        report, recording, g_new0(struct rank_check, recording->rank_count),
        g_thread_pool_new(run_rank_check, NULL, (int)g_get_num_processors(), true, NULL)};

    for (size_t i = 0; i < recording->rank_count; i++) {
        struct rank_check *rank = &check.ranks[i];

        if (!samples[i].uses.count)
            continue;
        rank->view = (struct recording){.ranks = &recording->ranks[i], .rank_count = 1};
        rank->engine = (struct replay_engine){&rank->view, rr, .interrupt_fd = -1};
        plan_replay(rank, report->analysis, recording->ranks[i].number, &samples[i]);
        g_thread_pool_push(check.pool, rank, NULL);
    }
    return g_memdup2(&check, sizeof check);
}

void buffer_check_finish(struct buffer_check *check)
{
    g_thread_pool_free(check->pool, false, true);
    for (size_t i = 0; i < check->recording->rank_count; i++)
        report_results(check->report, check->recording->ranks[i].number, &check->ranks[i]);
    g_free(check->ranks);
    g_free(check);
}
