/* Determines the final state of each rank, and runs the passes that derive the verdict. */
#include <math.h>

#include "analysis/findings.h"
#include "analysis/index.h"
#include "recording/rank_list.h"

const char *const verdict_names[VERDICT_COUNT] = {"ok",       "crash", "abort",  "exit",
                                                  "deadlock", "hang",  "unknown"};

/* A rank that made a call within this many seconds of being stopped was still running. */
static const double RECENT_PROGRESS_SECONDS = 0.25;

/* A rank whose polls are more seconds apart than this is computing, not waiting. */
static const double MAX_POLL_INTERVAL = 0.5;

char *format_rank_phrase(const int *ranks, size_t count)
{
    enum { MAX_RANGES = 6 };
    g_autofree char *list = rank_list_format(ranks, count, MAX_RANGES);

    return g_strdup_printf("%s %s", count == 1 ? "rank" : "ranks", list);
}

char *collect_culprits(struct diagnosis *diagnosis)
{
    const struct findings *findings = diagnosis->findings;
    int *ranks = diagnosis->culprits = g_renew(int, diagnosis->culprits, findings->count);

    diagnosis->culprit_count = 0;
    for (size_t i = 0; i < findings->count; i++)
        if (findings->rank_states[i].is_culprit)
            ranks[diagnosis->culprit_count++] = findings->rank_states[i].rank;
    return format_rank_phrase(ranks, diagnosis->culprit_count);
}

bool report_unknown_cause(const struct analysis *analysis, struct diagnosis *diagnosis)
{
    rank_set unreadable = {0};

    for (size_t i = 0; i < analysis->recording->rank_count; i++)
        if (analysis->journals[i].error)
            *array_append(unreadable) = analysis->journals[i].rank->number;
    if (!unreadable.count)
        return false;
    g_autofree char *ranks = format_rank_phrase(unreadable.items, unreadable.count);

    for (size_t i = 0; i < diagnosis->findings->count; i++)
        diagnosis->findings->rank_states[i].is_culprit = false;
    diagnosis->culprit_count = 0;
    diagnosis->verdict = VERDICT_UNKNOWN;
    diagnosis->focus = (struct call_id){*unreadable.items, 0};
    diagnosis->summary =
        g_strdup_printf("the cause cannot be determined without the journal of %s", ranks);
    array_free(unreadable);
    return true;
}

static double get_stop_time(const struct journal *journal)
{
    return journal->rank->metadata.stopped_at ? journal->rank->metadata.stopped_at : INFINITY;
}

double get_first_stop_time(const struct analysis *analysis)
{
    double first = INFINITY;

    for (size_t i = 0; i < analysis->recording->rank_count; i++)
        first = MIN(first, get_stop_time(&analysis->journals[i]));
    return first;
}

static bool was_polling(const struct journal *journal, double end, double seconds)
{
    const struct journal_header *header = (const void *)journal->words;
    double polls = header ? (double)(header->polls >> CHECK_BITS) : 0;

    return polls > 0 && polls * MAX_POLL_INTERVAL > seconds &&
           (!journal->has_times || journal->last_poll > end - MAX(MAX_POLL_INTERVAL, seconds / 4));
}

static struct rank_state get_rank_state(const struct journal *journal)
{
    const struct rank_metadata *metadata = &journal->rank->metadata;
    double end = MIN(get_stop_time(journal), journal->ended), progress_time = journal->started;
    struct rank_state rank_state = {journal->rank->number, .call = journal->calls.count - 1};

    if (journal->samples.count)
        progress_time = journal->samples.items[journal->samples.count - 1].start;
    rank_state.seconds = MAX(end - progress_time, 0);
    ARRAY_FOREACH (context, journal->contexts)
        rank_state.threaded |= context->record.origin == ORIGIN_WORLD && context->record.tag;
    struct activity activity = {
        .is_observed = journal->rank->has_metadata && !journal->error,
        .has_finished = metadata->exit_code == 0 && (journal->finalize || !metadata->stopped_by),
        .has_progressed =
            journal->words && journal->has_times && rank_state.seconds < RECENT_PROGRESS_SECONDS,
        .is_polling = journal->last_calls.count && was_polling(journal, end, rank_state.seconds),
    };
    ARRAY_FOREACH (last, journal->last_calls) {
        if (!journal->calls.items[last->number].end) {
            activity.is_in_call = true;
            rank_state.call = last->number;
        }
    }
    rank_state.state = classify_activity(activity);
    return rank_state;
}

struct diagnosis diagnose_job(struct analysis *analysis)
{
    struct findings *findings = g_new(struct findings, 1);
    struct diagnosis diagnosis = {.focus = {-1, 0}, .findings = findings};
    size_t count = analysis->recording->rank_count;

    *findings = (struct findings){g_new(struct rank_state, count), .count = count};
    for (size_t i = 0; i < count; i++)
        findings->rank_states[i] = get_rank_state(&analysis->journals[i]);
    find_mismatch(analysis, findings);
    if (!find_failure(analysis, &diagnosis)) {
        struct unmatched_index *unmatched = find_unmatched_sends(analysis);

        if (!find_hang(analysis, &diagnosis, unmatched)) {
            g_autofree char *remark =
                findings->mismatch.count ? NULL : describe_missing_collective(analysis);

            diagnosis.summary =
                g_strconcat("every recorded rank ran to its end and exited with status 0",
                            remark ? ", but " : NULL, remark, NULL);
        }
        report_unmatched_sends(unmatched, findings);
    }
    find_causes(analysis, &diagnosis);
    return diagnosis;
}
