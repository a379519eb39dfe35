/* rrmpi explain: reports why the job crashed or hung. */
#include <signal.h>

#include "analysis/final_state.h"
#include "analysis/output_reports.h"
#include "analysis/transfers.h"
#include "cli/cli.h"
#include "cli/explain/report.h"
#include "cli/format/calls.h"
#include "common/journal_format.h"
#include "recording/protection.h"
#include "replay/backtrace.h"

enum { MAX_RECEIVED = 4, MAX_SEARCHED_CALLS = 100000, MAX_OUTPUT_LINES = 6 };

/* Hashes the user's source locations, because its addresses differ between ranks. */
static uint64_t hash_rank_state(struct analysis *analysis, const struct rank_state *rank_state)
{
    bool has_stack = rank_state->call && rank_state->state != STATE_FINISHED;
    struct call call =
        has_stack ? analysis_get_call(analysis, get_last_call(rank_state)) : (struct call){0};
    struct stack stack = has_stack ? get_call_stack(analysis, call.id) : (struct stack){0};
    /* A rank stopped inside a call counts as waiting, because the time spent in it is arbitrary. */
    enum state state =
        rank_state->state == STATE_RUNNING && !call.returned ? STATE_WAITING : rank_state->state;
    bool is_unreadable = analysis_get_journal_error(analysis, rank_state->rank);
    uint64_t hash =
        journal_hash_text(4 * state + 2 * is_unreadable + rank_state->is_culprit, call.function);

    return stack.count ? journal_hash(hash, hash_user_frames(stack, stack.count)) : hash;
}

static void group_ranks(struct report *report)
{
    const struct findings *findings = report->diagnosis.findings;
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL); /* hash -> 1 + group index */

    for (int culprits = 1; culprits >= 0; culprits--) {
        for (size_t i = 0; i < findings->count; i++) {
            const struct rank_state *rank_state = &findings->rank_states[i];

            if (rank_state->is_culprit != culprits)
                continue;
            void *key = GSIZE_TO_POINTER(hash_rank_state(report->analysis, rank_state));
            if (!report->groups.items || !g_hash_table_contains(numbers, key)) {
                *array_append(report->groups) = (struct rank_group){.first = rank_state};
                g_hash_table_insert(numbers, key, GUINT_TO_POINTER(report->groups.count));
            }
            unsigned index = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, key)) - 1;
            *array_append(report->groups.items[index].ranks) = rank_state->rank;
        }
    }
}

static void add_received_transfer(struct report *report, struct transfer transfer, uint32_t call)
{
    if (transfer.direction == DIRECTION_RECEIVE && transfer.peer != PEER_NULL &&
        !transfer.cancelled && report->received.count < MAX_RECEIVED &&
        (transfer.completed_by == call ||
         (!transfer.completed_by && transfer.pairing == PAIRING_EXACT &&
          call == report->diagnosis.focus.number)))
        *array_append(report->received) = transfer;
}

static void find_received(struct report *report)
{
    struct call_id id = report->diagnosis.focus;

    id.number = analysis_get_call_count(report->analysis, id.rank);
    for (int searched = 0;
         id.number && report->received.count < MAX_RECEIVED && searched < MAX_SEARCHED_CALLS;
         id.number--, searched++) {
        struct call call = analysis_get_call(report->analysis, id);

        for (uint32_t i = count_transfers(&call); i-- > 0;)
            add_received_transfer(report, get_transfer_at(report->analysis, &call, i), id.number);
    }
}

static void replay_for_backtrace(struct report *report, struct rank *rank, bool force_replay)
{
    g_autoptr(GError) error = NULL;

    if (!force_replay && rank_is_packed(rank))
        report->backtrace_note = "Its backtrace needs a replay, which runs code from this packed "
                                 "recording: add --backtrace if you trust its sender.";
    else if (!force_replay && !backtrace_is_fast(report->analysis, rank))
        report->backtrace_note =
            "Its backtrace takes a replay of the whole run: add --backtrace to wait for it.";
    else
        report->backtrace = backtrace_unwind_at_signal(report->analysis, rank,
                                                       report->diagnosis.findings->signal, &error);
    if (error)
        print_message("%s", error->message);
}

static void find_backtrace(struct report *report, const struct recording *recording,
                           bool force_replay)
{
    const struct findings *findings = report->diagnosis.findings;
    const struct failure_cause *cause = findings->causes.count ? findings->causes.items : NULL;
    struct call_id focus = report->diagnosis.focus;
    enum verdict verdict = report->diagnosis.verdict;
    struct rank *rank = find_rank_or_die(recording, focus.rank);
    enum state state = findings->rank_states[rank - recording->ranks].state;

    if (cause && cause->is_primary && cause->stack.count)
        report->backtrace = cause->stack;
    else if (findings->exit_site)
        report->backtrace = analysis_get_stack(report->analysis, focus.rank, findings->exit_site);
    else if (focus.number && verdict == VERDICT_ABORT)
        report->backtrace = get_call_stack(report->analysis, focus);
    else if (verdict == VERDICT_CRASH || verdict == VERDICT_EXIT || state == STATE_BUSY)
        report->backtrace = analysis_get_final_stack(report->analysis, focus.rank);
    /* After a return from main, only the start-up code is left. */
    if (report->backtrace.count == 1 &&
        g_strcmp0(report->backtrace.frames->function, "_start") == 0)
        report->backtrace.count = 0;
    if (!report->backtrace.count && findings->signal && findings->signal != SIGKILL)
        replay_for_backtrace(report, rank, force_replay);
}

static char *format_next_command(const struct diagnosis *diagnosis, const char *directory)
{
    g_autofree char *argument = quote_shell_argument(directory);
    struct call_id focus = diagnosis->focus;

    if (diagnosis->findings->signal)
        return g_strdup_printf("rrmpi replay %s --rank %d -- -ex continue", argument, focus.rank);
    if (!focus.number)
        return g_strdup_printf("rrmpi replay %s --rank %d", argument, focus.rank);
    return g_strdup_printf("rrmpi replay %s --rank %d --call %u", argument, focus.rank,
                           focus.number);
}

int run_explain_command(int argc, char **argv)
{
    bool json = false, force_replay = false;
    struct command_line line = parse_command_line(
        argc, argv, TAKES_DIRECTORY,
        (struct option_spec[]){
            {"backtrace", 0, NULL, "replay a crashed rank if its stack was not recorded",
             .flag = &force_replay},
            OPTION_JSON(json),
            {0},
        });
    struct recording *recording = open_recording_or_die(line.directory, NULL);
    g_autoptr(GString) text = g_string_new(NULL);

    if (!recording->has_job)
        die("%s has no journal of MPI calls. Only 'rrmpi record' keeps one.", recording->directory);
    struct report report = {.recording = recording, .analysis = open_analysis_or_die(recording)};
    report.diagnosis = diagnose_job(report.analysis);
    group_ranks(&report);
    enum verdict verdict = report.diagnosis.verdict;
    if (verdict == VERDICT_CRASH || verdict == VERDICT_ABORT || verdict == VERDICT_EXIT)
        find_received(&report);
    if (verdict != VERDICT_OK) {
        find_backtrace(&report, recording, force_replay);
        report.output =
            select_output_lines(report.analysis, report.diagnosis.focus.rank, MAX_OUTPUT_LINES);
    }
    if (verdict != VERDICT_OK)
        report.next_command = format_next_command(
            &report.diagnosis, line.directory ? line.directory : recording->directory);
    if (json)
        print_json(report_to_json(&report));
    else
        append_report(text, &report);
    fputs(text->str, stdout);
    return EXIT_SUCCESS;
}
