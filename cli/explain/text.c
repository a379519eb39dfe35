/* Formats the report as text. Every list is truncated, so that the report fits on one screen. */

#include "cli/explain/differences.h"
#include "cli/explain/replay_end.h"
#include "cli/explain/report.h"
#include "cli/format/calls.h"

enum { MAX_GROUPS = 6, MAX_FRAMES = 8, MAX_CALLERS = 3, MAX_CYCLE_RANKS = 8, MAX_LISTED = 3 };
enum { MAX_LIBRARY_FRAMES = 4, MAX_OUTPUT_WIDTH = 200 };

const char *const near_miss_names[] = {NULL, "tag", "communicator", "source", "destination"};

static void append_omitted_count(GString *out, uint64_t shown_count, uint64_t count,
                                 const char *noun)
{
    if (count > shown_count)
        g_string_append_printf(out, "  and %lu more %s\n", count - shown_count, noun);
}

static void append_ranks(GString *out, const int *ranks, size_t count)
{
    g_autofree char *phrase = format_rank_phrase(ranks, count);

    g_string_append(out, phrase);
}

/* Of the causes of one kind, only the first is shown: the others are usually its duplicates. */
static void append_causes(GString *out, const struct diagnosis *diagnosis)
{
    const struct findings *findings = diagnosis->findings;
    const char *heading =
        diagnosis->verdict == VERDICT_OK ? "\nWarnings:\n  " : "\nPossible causes:\n  ";
    bool is_shown[CAUSE_KIND_COUNT] = {false};

    ARRAY_FOREACH (cause, findings->causes) {
        if (!cause->is_in_summary && !is_shown[cause->kind]) {
            g_string_append(out, heading);
            append_sanitized(out, cause->description);
            g_string_append_c(out, '\n');
            heading = "  ";
        }
        is_shown[cause->kind] = true;
    }
}

static void append_backtrace(GString *out, const struct report *report)
{
    struct stack stack = report->backtrace;
    size_t index = 0;

    if (report->backtrace_note)
        g_string_append_printf(out, "\n%s\n", report->backtrace_note);
    if (!stack.count)
        return;
    size_t user_index = find_user_location(stack).frame - stack.frames;
    g_string_append_printf(out, "\nBacktrace of rank %d:\n", report->diagnosis.focus.rank);
    while (index < user_index && is_python_runtime(&stack.frames[index]))
        index++;
    for (size_t line_count = 0; index < stack.count && line_count < MAX_FRAMES; line_count++) {
        /* The user's frame and the library function that it called are always shown. */
        if (index == MAX_LIBRARY_FRAMES - 2 && user_index > MAX_LIBRARY_FRAMES) {
            index = user_index - 1;
            g_string_append(out, stack.frames[index].follows_gap ? "" : "  ...\n");
        }
        append_frame(out, &stack.frames[index++]);
    }
    append_omitted_count(out, index, stack.count, "frames");
}

static void append_output(GString *out, const struct report *report)
{
    if (!report->output || !*report->output)
        return;
    g_string_append_printf(out, "\nThe last output of rank %d:\n", report->diagnosis.focus.rank);
    for (GStrv line = report->output; *line; line++) {
        g_autofree char *text = g_utf8_make_valid(*line, -1);
        bool is_long = g_utf8_strlen(text, -1) > MAX_OUTPUT_WIDTH;

        if (is_long)
            *g_utf8_offset_to_pointer(text, MAX_OUTPUT_WIDTH) = 0;
        append_sanitized(g_string_append(out, "  | "), g_strdelimit(text, "\t", ' '));
        g_string_append(out, is_long ? "...\n" : "\n");
    }
}

static void append_received(GString *out, const struct report *report)
{
    if (report->received.count)
        g_string_append(out, "\nThe last messages that it received, newest first:\n");
    ARRAY_FOREACH (transfer, report->received) {
        g_string_append_printf(out, "  call %u, ", transfer->call.number);
        append_call(out, report->analysis, transfer->call);
        g_string_append(out, ": ");
        append_transfer(out, transfer);
        append_pairing(out, report->analysis, transfer);
        g_string_append_c(out, '\n');
    }
}

static void append_cycle(GString *out, const struct diagnosis *diagnosis)
{
    if (!diagnosis->cycle_length)
        return;
    g_string_append(out, "\nThe cycle, each rank waiting for the next:");
    for (size_t i = 0; i < MIN(diagnosis->cycle_length, MAX_CYCLE_RANKS); i++)
        g_string_append_printf(out, " %d ->", diagnosis->cycle[i].rank);
    if (diagnosis->cycle_length > MAX_CYCLE_RANKS)
        g_string_append_printf(out, " (%zu more) ->", diagnosis->cycle_length - MAX_CYCLE_RANKS);
    g_string_append_printf(out, " %d\n", diagnosis->cycle->rank);
}

static void append_member(GString *out, struct analysis *analysis, struct call_id id)
{
    struct call call = analysis_get_call(analysis, id);
    struct buffer buffer = call.receive.count > 0 ? call.receive : call.send;

    g_string_append_printf(out, "  rank %d, call %u: ", id.rank, id.number);
    append_call(out, analysis, id);
    if (call.root >= 0)
        g_string_append_printf(out, ", root %d", call.root);
    if (buffer.count > 0)
        g_string_append_printf(out, ", %ld x %ld bytes", buffer.count, buffer.type_size);
    g_string_append_c(out, '\n');
}

static void append_mismatch(GString *out, const struct report *report)
{
    const struct findings *findings = report->diagnosis.findings;
    uint32_t minority_count = 0, majority_count = 0;

    if (!findings->mismatch.count)
        return;
    g_string_append(out, "\nThese are one collective on ");
    append_sanitized(out,
                     analysis_get_call(report->analysis, *findings->mismatch.items).communicator);
    g_string_append_printf(out, ", but their %ss differ:\n", findings->mismatched_property);
    ARRAY_FOREACH (id, findings->mismatch) {
        bool is_mismatched = minority_count < findings->mismatched_ranks.count &&
                             findings->mismatched_ranks.items[minority_count] == id->rank;

        if (is_mismatched ? minority_count++ < MAX_LISTED : !majority_count++)
            append_member(out, report->analysis, *id);
    }
    append_omitted_count(out, MIN(minority_count, MAX_LISTED) + MIN(majority_count, 1),
                         findings->mismatch.count, "ranks");
}

static int compare_ranks(const void *a, const void *b)
{
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

static void append_dependency(GString *out, struct analysis *analysis,
                              const struct rank_group *group)
{
    const struct rank_state *first = group->first;
    size_t count = first->awaited_count;
    g_autofree int *ranks = g_memdup2(first->awaited, count * sizeof *ranks);

    if (!count || first->state == STATE_FINISHED)
        return;
    if (first->has_transfer && first->transfer.direction != DIRECTION_COLLECTIVE) {
        g_string_append_printf(out, "      rank %d waits to %s ", first->rank,
                               first->transfer.direction == DIRECTION_SEND ? "send" : "receive");
        append_transfer(out, &first->transfer);
        if (first->transfer.call.number != first->call) {
            g_string_append(out, ", since ");
            append_call(out, analysis, first->transfer.call);
        }
    } else {
        qsort(ranks, count, sizeof *ranks, compare_ranks);
        g_string_append_printf(out, "      rank %d waits for ", first->rank);
        if (*ranks < 0)
            g_string_append(out, "a process outside the recording");
        else
            append_ranks(out, ranks, count);
    }
    g_string_append_c(out, '\n');
}

/* Appends the callers of the user's frame. Those in libraries appear only if it is in one too. */
static void append_callers(GString *out, struct stack stack)
{
    const struct frame *callee = find_user_location(stack).frame;
    bool has_gap = false;
    size_t count = 0;

    for (const struct frame *frame = callee + 1;
         frame < stack.frames + stack.count && count < MAX_CALLERS; frame++) {
        bool is_shown = frame->is_user || !callee->is_user;

        has_gap |= frame->follows_gap || !is_shown;
        if (!is_shown)
            continue;
        append_source_location(g_string_append(out, has_gap ? " < ... < " : " < "), frame);
        has_gap = false;
        count++;
    }
}

static void append_group(GString *out, const struct report *report, const struct rank_group *group)
{
    const struct rank_state *first = group->first;
    struct call_id id = get_last_call(first);

    g_string_append(out, first->is_culprit ? "* " : "  ");
    append_ranks(out, group->ranks.items, group->ranks.count);
    g_string_append(out, first->state == STATE_FAILED ? ": failed " : ": ");
    if (first->state != STATE_FINISHED && analysis_get_journal_error(report->analysis, id.rank)) {
        g_string_append(out, "with no readable journal\n");
        return;
    }
    if (first->state == STATE_UNKNOWN || first->state == STATE_FINISHED || !first->call) {
        g_string_append(out, first->state == STATE_UNKNOWN    ? "no recording\n"
                             : first->state == STATE_FINISHED ? "finished\n"
                                                              : "before MPI_Init\n");
        return;
    }
    struct call call = analysis_get_call(report->analysis, id);
    if (first->state == STATE_BUSY)
        g_string_append_printf(out, "outside MPI for %.1f s ", first->seconds);
    g_string_append(out, !call.returned                  ? "in "
                         : first->state == STATE_WAITING ? "polling with "
                                                         : "after ");
    append_call(out, report->analysis, id);
    append_callers(out, get_call_stack(report->analysis, id));
    g_string_append_c(out, '\n');
    append_dependency(out, report->analysis, group);
}

static void append_groups(GString *out, const struct report *report)
{
    const struct findings *findings = report->diagnosis.findings;
    size_t shown_count = 0;
    bool threaded = false;

    g_string_append(out, "\nWhere the ranks were (* marks the culprits):\n");
    for (uint32_t i = 0; i < MIN(report->groups.count, MAX_GROUPS); i++) {
        append_group(out, report, &report->groups.items[i]);
        shown_count += report->groups.items[i].ranks.count;
    }
    append_omitted_count(out, shown_count, findings->count, "ranks, which --json lists");
    for (size_t i = 0; i < findings->count; i++)
        threaded |= findings->rank_states[i].is_culprit && findings->rank_states[i].threaded;
    if (threaded && report->diagnosis.cycle_length)
        g_string_append(out, "  With MPI_THREAD_MULTIPLE, a thread that was outside MPI "
                             "might yet have broken the cycle.\n");
}

static void append_unmatched_sends(GString *out, const struct report *report)
{
    const struct findings *findings = report->diagnosis.findings;
    uint64_t shown_count = 0;

    if (findings->unmatched_send_count)
        g_string_append(out, "\nSent but never received:\n");
    for (uint32_t i = 0; i < MIN(findings->unmatched_sends.count, MAX_LISTED); i++) {
        const struct unmatched_send *unmatched = &findings->unmatched_sends.items[i];

        g_string_append_printf(out, "  rank %d, ", unmatched->send.call.rank);
        append_call(out, report->analysis, unmatched->send.call);
        g_string_append(out, ": ");
        append_transfer(out, &unmatched->send);
        if (unmatched->count > 1)
            g_string_append_printf(out, ", and %u more like it", unmatched->count - 1);
        g_string_append_c(out, '\n');
        shown_count += unmatched->count;
        if (!unmatched->miss)
            continue;
        g_string_append_printf(out, "      only the %s differs from what rank %d waits for: ",
                               near_miss_names[unmatched->miss], unmatched->receive.call.rank);
        append_transfer(out, &unmatched->receive);
        if (unmatched->miss == MISS_COMMUNICATOR && unmatched->receive.communicator &&
            strcmp(unmatched->receive.communicator, "MPI_COMM_WORLD") == 0)
            g_string_append(out, " on MPI_COMM_WORLD");
        g_string_append_c(out, '\n');
    }
    append_omitted_count(out, shown_count, findings->unmatched_send_count, "messages");
}

void append_report(GString *out, const struct report *report)
{
    g_string_append_printf(out, "%s: ", verdict_names[report->diagnosis.verdict]);
    append_sanitized(out, report->diagnosis.summary);
    g_string_append_c(out, '\n');
    append_causes(out, &report->diagnosis);
    append_backtrace(out, report);
    append_output(out, report);
    append_received(out, report);
    append_mismatch(out, report);
    append_cycle(out, &report->diagnosis);
    if (report->diagnosis.verdict != VERDICT_OK)
        append_groups(out, report);
    append_unmatched_sends(out, report);
    append_replay_ends(out, report);
    append_differences(out, report->recording);
    if (report->next_command) {
        g_string_append(out, "\nNext: ");
        append_sanitized(out, report->next_command);
        g_string_append_c(out, '\n');
    }
}
