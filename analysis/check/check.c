/* Runs the passes that need only the journals. */
#include "analysis/check/pending.h"

static void check_rank(struct checker *checker, const struct journal *journal,
                       struct rank_samples *samples)
{
    struct pending_buffers *pending = pending_buffers_new(checker, journal, samples);

    for (uint32_t number = 1; number < journal->calls.count; number++) {
        struct call call =
            analysis_get_call(checker->analysis, (struct call_id){journal->rank->number, number});

        check_arguments(checker, &call);
        if (call.error)
            *array_append(checker->failed_calls) = call.id;
        check_call_buffers(pending, &call);
    }
    pending_buffers_free(pending);
    check_objects(checker, journal);
}

static void list_skipped_checks(struct check_report *report)
{
    const struct analysis *analysis = report->analysis;
    bool has_version_1 = false;

    for (size_t i = 0; i < analysis->recording->rank_count; i++) {
        const struct journal *journal = &analysis->journals[i];

        if (journal->error)
            *array_append(report->skipped) = g_strdup_printf("Rank %d was not checked: %s",
                                                             journal->rank->number, journal->error);
        has_version_1 |=
            journal->words && ((const struct journal_header *)journal->words)->version == 1;
    }
    if (has_version_1)
        *array_append(report->skipped) =
            g_strdup("Datatypes, reduction operations and one-sided conflicts were not checked: "
                     "journal version 1 does not have them.");
}

struct checker *check_ranks(struct check_report *report, struct rank_samples *samples)
{
    struct analysis *analysis = report->analysis;
    struct checker checker = {analysis, .report = report};

    for (size_t i = 0; i < analysis->recording->rank_count; i++)
        check_rank(&checker, &analysis->journals[i], samples ? &samples[i] : NULL);
    return g_memdup2(&checker, sizeof checker);
}

void check_job(struct checker *checker)
{
    check_collectives(checker);
    check_schedule(checker);
    check_failures(checker);
    list_skipped_checks(checker->report);
    g_clear_pointer(&checker->signature_cache, g_hash_table_unref);
    g_clear_pointer(&checker->overlap_cache, g_hash_table_unref);
    g_free(checker->matched_collective_counts);
    array_free(checker->failed_calls);
    g_free(checker);
}
