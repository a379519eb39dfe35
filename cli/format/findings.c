/* A finding's text starts like a compiler's diagnostic, with its location and severity. */
#include "cli/format/findings.h"

#include "analysis/findings.h"
#include "cli/format/calls.h"
#include "support/json.h"

#define get_severity_name(finding) ((finding)->is_warning ? "warning" : "error")

static char *format_replay_command(const struct finding *finding, const char *replay_command)
{
    const struct frame *frame = find_user_location(finding->stack).frame;
    GString *command = g_string_new(NULL);

    g_string_printf(command, "%s --rank %d --call %u", replay_command, finding->call.rank,
                    finding->call.number);
    /* A call that has no number is reached from the one before it. */
    if (finding->unlisted_site && frame->file && !frame->is_python) {
        g_autofree char *breakpoint = g_strdup_printf("tbreak %s", frame->location);
        g_autofree char *argument = g_shell_quote(breakpoint);

        g_string_append(command, " -- -ex ");
        append_sanitized(command, argument);
        g_string_append(command, " -ex continue");
    }
    return g_string_free(command, false);
}

void append_finding(GString *out, struct analysis *analysis, const struct finding *finding,
                    const char *replay_command)
{
    struct user_location location = find_user_location(finding->stack);
    g_autofree char *command = format_replay_command(finding, replay_command);
    g_autofree char *ranks = format_rank_phrase(finding->ranks.items, finding->ranks.count);

    append_source_location(out, location.frame);
    g_string_append_printf(out, ": %s: ", get_severity_name(finding));
    append_sanitized(out, finding->function);
    if (location.library_call)
        append_sanitized(g_string_append(out, " in "), location.library_call);
    append_sanitized(g_string_append(out, ": "), finding->message);
    g_string_append_printf(out, " [%s]\n    rank %d, %scall %u",
                           get_finding_kind_name(finding->kind), finding->call.rank,
                           finding->unlisted_site ? "after " : "", finding->call.number);
    if (finding->count > 1)
        g_string_append_printf(out, "; %lu times in all, on %s", finding->count, ranks);
    if (finding->related.number) {
        g_string_append_printf(out, "\n    see also rank %d, call %u: ", finding->related.rank,
                               finding->related.number);
        append_call(out, analysis, finding->related);
    }
    g_string_append_printf(out, "\n    %s\n", command);
}

static json_t *finding_to_json(struct analysis *analysis, const struct finding *finding,
                               const char *replay_command)
{
    const struct frame *frame = find_user_location(finding->stack).frame;
    g_autofree char *command = format_replay_command(finding, replay_command);
    json_t *ranks = json_array(), *stack = json_array();

    ARRAY_FOREACH (rank, finding->ranks)
        json_array_append_new(ranks, json_integer(*rank));
    for (size_t i = 0; i < finding->stack.count; i++)
        json_array_append_new(stack, frame_to_json(&finding->stack.frames[i]));
    return json_pack(
        "{ss ss si sI so so so so so sI so so so so}", "kind", get_finding_kind_name(finding->kind),
        "severity", get_severity_name(finding), "rank", finding->call.rank, "call",
        (json_int_t)finding->call.number, "function", json_from_bytes(finding->function), "file",
        json_from_bytes(frame->file), "line", frame->file ? json_integer(frame->line) : json_null(),
        "location", json_from_bytes(frame->location), "message", json_from_bytes(finding->message),
        "count", (json_int_t)finding->count, "ranks", ranks, "related",
        finding->related.number ? call_to_json(analysis, finding->related) : json_null(), "stack",
        stack, "replay", json_from_bytes(command));
}

json_t *findings_to_json(const struct check_report *report, const char *replay_command)
{
    json_t *list = json_array();

    ARRAY_FOREACH (finding, report->findings)
        json_array_append_new(list, finding_to_json(report->analysis, finding, replay_command));
    return list;
}
