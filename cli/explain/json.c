/* Formats the report as JSON. Unlike the text, it lists every rank. */
#include "cli/explain/differences.h"
#include "cli/explain/replay_end.h"
#include "cli/explain/report.h"
#include "cli/format/calls.h"

static json_t *ranks_to_json(const int *ranks, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, ranks[i] < 0 ? json_null() : json_integer(ranks[i]));
    return list;
}

static json_t *stack_to_json(struct stack stack)
{
    json_t *list = json_array();

    for (size_t i = 0; i < stack.count; i++)
        json_array_append_new(list, frame_to_json(&stack.frames[i]));
    return list;
}

static json_t *calls_to_json(struct analysis *analysis, const struct call_id *calls, size_t count)
{
    json_t *list = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, call_to_json(analysis, calls[i]));
    return list;
}

/* Returns `transfer` with the source locations of its call and of the matching call. */
static json_t *message_to_json(struct analysis *analysis, const struct transfer *transfer)
{
    json_t *message = call_to_json(analysis, transfer->call);

    json_object_update_new(message, transfer_to_json(analysis, transfer));
    if (transfer->pairing == PAIRING_EXACT)
        json_object_set_new(message, "match", call_to_json(analysis, transfer->match));
    return message;
}

static json_t *group_to_json(struct analysis *analysis, const struct rank_group *group)
{
    static const char *const states[] = {"unknown", "failed", "finished",
                                         "waiting", "busy",   "running"};
    const struct rank_state *first = group->first;
    json_t *object = json_pack(
        "{so ss so}", "ranks", ranks_to_json(group->ranks.items, group->ranks.count), "state",
        states[first->state], "waits_for", ranks_to_json(first->awaited, first->awaited_count));

    if (analysis_get_journal_error(analysis, first->rank))
        json_object_set_new(object, "journal_error",
                            json_from_bytes(analysis_get_journal_error(analysis, first->rank)));
    if (first->call) {
        json_object_set_new(object, "call", call_to_json(analysis, get_last_call(first)));
        json_object_set_new(object, "stack",
                            stack_to_json(get_call_stack(analysis, get_last_call(first))));
    }
    return object;
}

static json_t *unmatched_send_to_json(struct analysis *analysis,
                                      const struct unmatched_send *unmatched)
{
    json_t *object = message_to_json(analysis, &unmatched->send);

    json_object_set_new(object, "count", json_integer(unmatched->count));
    if (unmatched->miss)
        json_object_set_new(object, "near_miss",
                            json_pack("{ss so}", "differs", near_miss_names[unmatched->miss],
                                      "receive", message_to_json(analysis, &unmatched->receive)));
    return object;
}

static json_t *causes_to_json(const struct findings *findings)
{
    json_t *list = json_array();

    ARRAY_FOREACH (cause, findings->causes) {
        json_t *object =
            json_pack("{ss si so sb so}", "kind", cause_names[cause->kind], "rank", cause->rank,
                      "description", json_from_bytes(cause->description), "primary",
                      cause->is_primary, "stack", stack_to_json(cause->stack));

        if (cause->stack.count)
            json_object_update_new(object, frame_to_json(find_user_location(cause->stack).frame));
        if (cause->call)
            json_object_set_new(object, "call", json_integer(cause->call));
        json_array_append_new(list, object);
    }
    return list;
}

static json_t *lines_to_json(GStrv lines)
{
    json_t *list = json_array();

    for (; lines && *lines; lines++)
        json_array_append_new(list, json_from_bytes(*lines));
    return list;
}

json_t *report_to_json(const struct report *report)
{
    const struct diagnosis *diagnosis = &report->diagnosis;
    const struct findings *findings = diagnosis->findings;
    struct analysis *analysis = report->analysis;
    json_t *groups = json_array(), *received = json_array(), *unmatched_sends = json_array();
    json_t *mismatch = json_null();

    ARRAY_FOREACH (group, report->groups)
        json_array_append_new(groups, group_to_json(analysis, group));
    ARRAY_FOREACH (transfer, report->received)
        json_array_append_new(received, message_to_json(analysis, transfer));
    ARRAY_FOREACH (unmatched, findings->unmatched_sends)
        json_array_append_new(unmatched_sends, unmatched_send_to_json(analysis, unmatched));
    if (findings->mismatch.count)
        mismatch =
            json_pack("{ss so}", "differs", findings->mismatched_property, "calls",
                      calls_to_json(analysis, findings->mismatch.items, findings->mismatch.count));
    return json_pack("{ss so so so so so so so so so so sI so so so}", "verdict",
                     verdict_names[diagnosis->verdict], "culprits",
                     ranks_to_json(diagnosis->culprits, diagnosis->culprit_count), "summary",
                     json_from_bytes(diagnosis->summary), "causes", causes_to_json(findings),
                     "output", lines_to_json(report->output), "backtrace",
                     stack_to_json(report->backtrace), "received", received, "cycle",
                     calls_to_json(analysis, diagnosis->cycle, diagnosis->cycle_length), "mismatch",
                     mismatch, "groups", groups, "unreceived", unmatched_sends, "unreceived_count",
                     (json_int_t)findings->unmatched_send_count, "differences",
                     differences_to_json(report->recording), "replay_ends",
                     replay_ends_to_json(report), "next", json_from_bytes(report->next_command));
}
