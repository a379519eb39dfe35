/* Finds a line that leaked enough requests or communicators to exhaust MPI's supply. */
#include "analysis/index.h"
#include "analysis/journal_causes.h"
#include "analysis/user_frames.h"

struct leak_kind {
    /* The counts from which it is reported, and from which it explains a fatal MPI error. */
    uint32_t min_reported, min_fatal;
};

/* MPICH has 262,144 requests and 2,048 communicators. */
static const struct leak_kind request_leak = {10000, 100000}, context_leak = {500, 1000};

struct leak {
    GHashTable *counts; /* by a hash of the creating line */
    uint32_t count;     /* the largest of them */
    struct call_id call;
};

static void count_object(struct analysis *analysis, struct leak *leak, struct call_id creating_call)
{
    const struct frame *frame = analysis_get_user_location(analysis, creating_call).frame;
    uint32_t count = int_map_increment(&leak->counts, journal_hash_text(0, frame->location));

    if (count > leak->count)
        *leak = (struct leak){leak->counts, count, creating_call};
}

static bool has_failed_in_call(const struct analysis *analysis, const struct diagnosis *diagnosis)
{
    const struct journal *journal = find_journal(analysis, diagnosis->focus.rank);
    uint32_t call = diagnosis->focus.number;

    if (!journal || !call || diagnosis->verdict == VERDICT_DEADLOCK ||
        diagnosis->verdict == VERDICT_HANG)
        return false;
    ARRAY_FOREACH (cause, diagnosis->findings->causes)
        if (cause->kind == CAUSE_MPI_ERROR)
            return true;
    return get_call_site(journal, call)->record->kind != KIND_ABORT &&
           (call == journal->fatal_call || !journal->calls.items[call].end);
}

/* Returns whether the leak is large enough to be reported. */
static bool report_leak(struct analysis *analysis, struct diagnosis *diagnosis, struct leak *leak,
                        const struct leak_kind *kind)
{
    g_clear_pointer(&leak->counts, g_hash_table_unref);
    if (leak->count < kind->min_reported)
        return false;
    struct call call = analysis_get_call(analysis, leak->call);
    struct failure_cause cause = {
        CAUSE_LEAK, call.id.rank, .stack = analysis_get_stack(analysis, call.id.rank, call.site),
        .call = call.id.number,
        .is_primary = call.id.rank == diagnosis->focus.rank && leak->count >= kind->min_fatal &&
                      has_failed_in_call(analysis, diagnosis)};
    g_autofree char *location = describe_user_location(cause.stack);

    if (kind == &request_leak)
        add_cause(diagnosis, cause, "never completed %u requests from %s %s", leak->count,
                  call.function, location);
    else
        add_cause(diagnosis, cause, "never freed %u %s from %s %s", leak->count,
                  strstr(call.function, "_Win_")    ? "windows"
                  : strstr(call.function, "_File_") ? "files"
                                                    : "communicators",
                  call.function, location);
    return true;
}

static bool find_rank_leaks(struct analysis *analysis, struct diagnosis *diagnosis,
                            const struct journal *journal)
{
    struct leak requests = {0}, contexts = {0};
    int rank = journal->rank->number;

    /* An inactive persistent request has no start. */
    ARRAY_FOREACH (request, journal->live_requests)
        if (request->value && journal->live_requests.count >= request_leak.min_reported)
            count_object(analysis, &requests, (struct call_id){rank, request->key});
    ARRAY_FOREACH (context, journal->contexts)
        if (context->created_by && !context->freed_by &&
            journal->contexts.count >= context_leak.min_reported)
            count_object(analysis, &contexts, (struct call_id){rank, context->created_by});
    bool has_leaked_requests = report_leak(analysis, diagnosis, &requests, &request_leak);
    return report_leak(analysis, diagnosis, &contexts, &context_leak) || has_leaked_requests;
}

void find_leaks(struct analysis *analysis, struct diagnosis *diagnosis)
{
    const struct journal *focus = find_journal(analysis, diagnosis->focus.rank);
    bool is_found = focus && find_rank_leaks(analysis, diagnosis, focus);

    for (size_t i = 0; !is_found && i < analysis->recording->rank_count; i++)
        is_found = &analysis->journals[i] != focus &&
                   find_rank_leaks(analysis, diagnosis, &analysis->journals[i]);
}
