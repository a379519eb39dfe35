/* rrmpi diff's report for a reader. */
#include "analysis/arguments.h"
#include "cli/diff/report.h"
#include "cli/format/calls.h"
#include "cli/format/origin.h"
#include "cli/format/values.h"
#include "recording/rank_list.h"

enum { MAX_RANK_RANGES = 8 };

#define get_plural_suffix(count) ((count) == 1 ? "" : "s")

static void append_run_label(GString *out, const struct diff_report *report, int run)
{
    int width = (int)MAX(strlen(report->names[0]), strlen(report->names[1]));

    append_sanitized(g_string_append(out, "    "), report->names[run]);
    g_string_append_printf(out, ":%*s ", width - (int)strlen(report->names[run]), "");
}

static void append_numbered_call(GString *out, struct analysis *analysis, struct call_id id)
{
    g_string_append_printf(out, "call %u, ", id.number);
    append_call(out, analysis, id);
}

static void append_last_call(GString *out, const struct diff_report *report, int run)
{
    struct analysis *analysis = report->comparison.analyses[run];
    int rank = report->comparison.first->rank;
    struct call_id id = {rank, analysis_get_call_count(analysis, rank)};
    g_autofree char *exit_status = rank_describe_exit(
        recording_find_rank(report->comparison.engines[run]->recording, rank, NULL));

    g_string_append_printf(out, "no such call. It ended with %s %s ", exit_status,
                           analysis_get_call(analysis, id).returned ? "after" : "in");
    append_numbered_call(out, analysis, id);
}

static void append_arguments(GString *out, struct analysis *analysis, struct call_id id,
                             const struct message *message)
{
    struct call call = analysis_get_call(analysis, id);
    const struct basic_type *type = buffer_get_uniform_type(&message->buffer);

    if (call.root >= 0 && call.kind != KIND_ONE_SIDED)
        g_string_append_printf(out, ", root rank %d", call.root);
    if (message->moment.call && message->size >= 0) {
        g_string_append_printf(out, ": %ld byte%s ", message->size,
                               get_plural_suffix(message->size));
        if (type)
            g_string_append_printf(out, "of %s ", get_type_name(type));
        append_message_route(out, message);
    } else if (call.transfers) {
        struct transfer transfer = analysis_get_transfer(analysis, id, call.transfers - 1);

        append_transfer(g_string_append(out, ": "), &transfer);
    }
}

static void append_calls(GString *out, const struct diff_report *report)
{
    const struct rank_difference *first = report->comparison.first;
    uint32_t reductions[RUN_COUNT] = {0};

    for (int run = 0; run < RUN_COUNT; run++) {
        struct analysis *analysis = report->comparison.analyses[run];
        struct call_id id = {first->rank, first->calls[run]};

        append_run_label(out, report, run);
        if (id.number) {
            append_numbered_call(out, analysis, id);
            append_arguments(out, analysis, id, &first->messages[run]);
            reductions[run] = MIN(analysis_get_arguments(analysis, id).reduction, REDUCTION_USER);
        } else {
            append_last_call(out, report, run);
        }
        g_string_append_c(out, '\n');
    }
    if (reductions[0] && reductions[1] && reductions[0] != reductions[1])
        g_string_append(out, "The calls have different reduction operations.\n");
}

static void append_order(GString *out, const struct diff_report *report)
{
    const struct rank_difference *first = report->comparison.first;

    g_string_append_printf(
        out, "%s rank %d %s:\n",
        classify_difference(first) == DIFFERENCE_MATCH ? "The runs first differ where"
                                                       : "\nEarlier, and possibly as the cause,",
        first->rank,
        first->order.is_wildcard ? "matched different sends with a wildcard receive"
                                 : "completed its receives in a different order");
    for (int run = 0; run < RUN_COUNT; run++) {
        struct transfer transfer = get_order_transfer(report, run);

        append_run_label(out, report, run);
        append_numbered_call(out, report->comparison.analyses[run], transfer.call);
        append_transfer(g_string_append(out, ": "), &transfer);
        append_pairing(out, report->comparison.analyses[run], &transfer);
        g_string_append_c(out, '\n');
    }
}

static void append_values(GString *out, const struct diff_report *report)
{
    const struct value_difference *values = &report->comparison.first->values;

    g_string_append_printf(
        out, "\n%ld of its %ld value%s differ%s. The first is at index %ld, of type %s",
        values->different_count, values->value_count, get_plural_suffix(values->value_count),
        values->different_count == 1 ? "s" : "", values->index, get_type_name(values->run.type));
    g_string_append(out, values->run.type->value_class == BASIC_COMPLEX
                             ? " (real and imaginary parts are counted separately):\n"
                             : ":\n");
    for (int run = 0; run < RUN_COUNT; run++) {
        append_run_label(out, report, run);
        append_value(out, &values->run, values->values[run]);
        g_string_append_c(out, '\n');
    }
    if (values->run.value_class == BASIC_BYTES)
        g_string_append(
            out, "The data is untyped, so no tolerance applies, and that byte may be padding.\n");
}

/* How each run came by the value at which the search ended. */
static void append_last_values(GString *out, const struct diff_report *report)
{
    const struct value_run *message_run = &report->comparison.first->values.run;

    for (int run = 0; run < RUN_COUNT; run++) {
        const struct origin *origin = &report->origin.runs[run];
        const struct value *value = &report->origin.values[run];

        append_run_label(out, report, run);
        if (origin->operation.name)
            append_operation(out, &origin->operation);
        else if ((int64_t)value->size == message_run->significant_size)
            append_value(out, message_run, value->bytes);
        else
            append_float(out, value);
        append_stack_location(g_string_append(out, ", "), origin->stack);
        g_string_append_c(out, '\n');
    }
    if (report->origin.is_within_tolerance)
        g_string_append(out, "Its operands are within the tolerance, but its result is not.\n");
}

static void append_origin(GString *out, const struct diff_report *report)
{
    int run = report->origin.cause_run;
    const struct origin *origin = &report->origin.runs[run];

    append_sanitized(g_string_append(out, "\nIts origin in "), report->names[run]);
    g_string_append(out, ":\n");
    for (guint i = 0; origin->steps && i < origin->steps->len; i++)
        append_origin_step(out, report->comparison.analyses[run],
                           &g_array_index(origin->steps, struct origin_step, i));
    if (report->origin_error) {
        append_sanitized(g_string_append(out, "Unknown. "), report->origin_error->message);
        g_string_append_c(out, '\n');
        return;
    }
    if (origin->stack.count) {
        g_string_append_printf(out, "Rank %d %s it ", origin->rank,
                               origin->stop_reason == ORIGIN_COMPUTED      ? "produced"
                               : origin->stop_reason == ORIGIN_UNTRACEABLE ? "already had"
                                                                           : "obtained");
        append_stack_location(out, origin->stack);
        g_string_append(out, find_user_location(origin->stack).frame->file
                                 ? ".\n"
                                 : ". That code has no debug information: compile it with -g.\n");
    }
    if (report->origin.runs[0].steps && origin->stop_reason != ORIGIN_UNTRACEABLE)
        append_last_values(out, report);
    if (origin->stop_reason == ORIGIN_CONSTANT)
        g_string_append(out, "It is a constant in the program.\n");
    append_stop_reason(out, origin);
}

static void append_other_ranks(GString *out, const struct comparison *comparison)
{
    g_autoptr(GArray) ranks = g_array_new(false, false, sizeof(int));

    ARRAY_FOREACH (difference, comparison->ranks)
        if (difference != comparison->first && difference->kind > DIFFERENCE_MATCH)
            g_array_append_val(ranks, difference->rank);
    g_autofree char *list = rank_list_format((int *)ranks->data, ranks->len, MAX_RANK_RANGES);

    if (ranks->len)
        g_string_append_printf(out, "Rank%s %s also differ%s, later or independently.\n",
                               get_plural_suffix(ranks->len), list, ranks->len == 1 ? "s" : "");
}

static void append_difference(GString *out, const struct diff_report *report)
{
    const struct rank_difference *first = report->comparison.first;
    bool is_match = classify_difference(first) == DIFFERENCE_MATCH;
    int run = first->calls[1] ? 1 : 0;
    g_autofree char *directory = quote_shell_argument(report->names[run]);

    if (is_match)
        append_order(out, report);
    if (first->kind == DIFFERENCE_MATCH) {
        g_string_append(out, "\nNo message that was compared has different contents.\n");
    } else {
        g_string_append_printf(
            out, "%s rank %d %s:\n", is_match ? "\nThen" : "The runs first differ where",
            first->rank,
            first->kind == DIFFERENCE_SEQUENCE               ? "made a different sequence of calls"
            : first->messages[0].direction == DIRECTION_SEND ? "sent a different value"
                                                             : "received a different result");
        append_calls(out, report);
    }
    if (first->kind == DIFFERENCE_VALUE) {
        append_values(out, report);
        append_origin(out, report);
    }
    if (!is_match && first->order.calls[0])
        append_order(out, report);
    append_sanitized(g_string_append(out, "\nTo debug that call:\n    rrmpi replay "), directory);
    g_string_append_printf(out, " --rank %d --call %u\n\n", first->rank, first->calls[run]);
    append_other_ranks(out, &report->comparison);
}

static void append_count(GString *out, uint64_t count, const char *label)
{
    if (count)
        g_string_append_printf(out, "    %lu %s\n", count, label);
}

static void append_totals(GString *out, const struct comparison *comparison)
{
    const struct comparison_totals *totals = &comparison->totals;

    g_string_append_printf(out, "Equal messages: %lu\n", totals->equal_count);
    append_count(out, totals->rounded_count, "within the tolerance");
    append_count(out, totals->pointer_count, "except for pointers");
    append_count(out, totals->ignored_count, "only because of --ignore");
    if (totals->skipped_count)
        g_string_append_printf(
            out, "Skipped results: %lu, whose size differs or which rank %d does not receive\n",
            totals->skipped_count, comparison->ranks.items[0].rank);
    if (totals->unknown_count) {
        g_string_append_printf(out, "Messages or ranks that could not be read%s: %lu. ",
                               comparison->first ? ", and may differ earlier" : "",
                               totals->unknown_count);
        append_sanitized(out, totals->unknown_reason);
        g_string_append_c(out, '\n');
    }
}

void print_diff_text(const struct diff_report *report)
{
    const struct comparison *comparison = &report->comparison;
    g_autoptr(GString) out = g_string_new(NULL);

    if (comparison->world_sizes[0] != comparison->world_sizes[1])
        g_string_append_printf(
            out,
            "The runs have %d and %d ranks, so only the results of reductions and "
            "broadcasts on all ranks are compared.\n",
            comparison->world_sizes[0], comparison->world_sizes[1]);
    if (comparison->first)
        append_difference(out, report);
    else if (comparison->totals.unknown_count)
        g_string_append(out, "It is unknown whether the runs differ.\n");
    else if (comparison->totals.equal_count)
        g_string_append(out, "The runs are the same.\n");
    else
        g_string_append(out, "The runs made the same calls, and have no messages to compare.\n");
    if (!comparison->first && comparison->totals.has_completion_order_difference)
        g_string_append(out, "Only the order in which some receives completed differs.\n");
    append_totals(out, comparison);
    fputs(out->str, stdout);
}
