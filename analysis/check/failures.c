/* Turns what happened in this run into findings: failed calls, a deadlock, or an early exit. */
#include <signal.h>

#include "analysis/check/checker.h"
#include "analysis/findings.h"

static void check_returned_error(struct checker *checker, struct call_id id)
{
    struct call call = analysis_get_call(checker->analysis, id);

    /* A correct program may try to open a file, or to connect to a port, that does not exist. */
    bool may_be_external = call.kind == KIND_MANAGE || call.kind == KIND_WAIT ||
                           g_str_has_prefix(call.function, "MPI_File_");

    if (!is_explained(checker->report, id))
        report_finding(checker,
                       (struct finding){FINDING_FAILED_CALL, id, .is_warning = may_be_external},
                       "the call returned error code %d", call.error);
}

static void check_missing_finalize(struct checker *checker, const struct journal *journal)
{
    const struct rank_metadata *metadata = &journal->rank->metadata;
    struct call_id init = {journal->rank->number, 1};

    if (journal->calls.count <= 1 || !journal->exit_offset || journal->fatal_call ||
        metadata->exit_code != 0)
        return;
    ARRAY_FOREACH (site, journal->sites)
        if (site->record && site->record->kind == KIND_FINALIZE)
            return;
    report_error(checker, FINDING_MISSING_CALL, init,
                 "the rank exits without calling MPI_Finalize");
}

static bool report_blocked_rank(struct checker *checker, const struct diagnosis *diagnosis,
                                const struct rank_state *state)
{
    struct call_id id = {state->rank, state->call};

    if (!state->call || analysis_get_call(checker->analysis, id).kind == KIND_FINALIZE)
        return false;
    report_error(checker, FINDING_DEADLOCK, state->has_transfer ? state->transfer.call : id, "%s",
                 diagnosis->summary);
    return true;
}

static void report_deadlock(struct checker *checker, const struct diagnosis *diagnosis)
{
    const struct analysis *analysis = checker->analysis;
    const struct findings *findings = diagnosis->findings;
    bool is_reported = false;

    for (size_t i = 0; i < diagnosis->cycle_length; i++) {
        size_t index = find_journal(analysis, diagnosis->cycle[i].rank) - analysis->journals;

        is_reported |= report_blocked_rank(checker, diagnosis, &findings->rank_states[index]);
    }
    for (size_t i = 0; !is_reported && i < findings->count; i++)
        if (findings->rank_states[i].state == STATE_WAITING)
            report_blocked_rank(checker, diagnosis, &findings->rank_states[i]);
    ARRAY_FOREACH (unmatched, findings->unmatched_sends)
        if (unmatched->miss && !find_journal(analysis, unmatched->send.peer)->finalize)
            report_finding(checker,
                           (struct finding){FINDING_UNMATCHED_SEND, unmatched->send.call,
                                            .related = unmatched->receive.call},
                           "the message to rank %d with tag %d does not match the blocked receive",
                           unmatched->send.peer, unmatched->send.tag);
}

static void check_verdict(struct checker *checker)
{
    struct diagnosis diagnosis = diagnose_job(checker->analysis);

    if (diagnosis.verdict == VERDICT_DEADLOCK)
        report_deadlock(checker, &diagnosis);
    if ((diagnosis.verdict != VERDICT_ABORT && diagnosis.verdict != VERDICT_CRASH) ||
        !diagnosis.focus.number || is_explained(checker->report, diagnosis.focus))
        return;
    struct call call = analysis_get_call(checker->analysis, diagnosis.focus);
    /* Another thread or an external signal can end a rank while it is in a correct call. */
    if (call.kind != KIND_ABORT &&
        (!call.returned ||
         call.id.number == find_journal(checker->analysis, call.id.rank)->fatal_call))
        report_finding(checker,
                       (struct finding){FINDING_FAILED_CALL, call.id,
                                        .is_warning = diagnosis.verdict == VERDICT_CRASH &&
                                                      diagnosis.findings->signal != SIGSEGV},
                       "%s", diagnosis.summary);
}

void check_failures(struct checker *checker)
{
    const struct analysis *analysis = checker->analysis;
    bool has_unfinished_rank = false;

    ARRAY_FOREACH (id, checker->failed_calls)
        check_returned_error(checker, *id);
    for (size_t i = 0; i < analysis->recording->rank_count; i++) {
        const struct journal *journal = &analysis->journals[i];

        check_missing_finalize(checker, journal);
        has_unfinished_rank |= !journal->calls.items[journal->finalize].end;
    }
    if (has_unfinished_rank)
        check_verdict(checker);
}
