/* rrmpi diff --json. docs/diff.md lists the keys. */
#include "cli/cli.h"
#include "cli/diff/report.h"
#include "cli/format/calls.h"
#include "cli/format/values.h"

static json_t *origin_to_json(const struct diff_report *report, int run)
{
    const struct origin *origin = &report->origin.runs[run];

    if (report->origin_error || !origin->stack.count || origin->stop_reason == ORIGIN_UNTRACEABLE)
        return json_null();
    json_t *object = frame_to_json(find_user_location(origin->stack).frame);

    json_object_update_new(object, json_pack("{si si}", "rank", origin->rank, "run", run));
    return object;
}

static json_t *run_to_json(const struct diff_report *report, int run)
{
    const struct rank_difference *first = report->comparison.first;
    struct analysis *analysis = report->comparison.analyses[run];
    json_t *object = json_pack("{so si}", "directory", json_from_bytes(report->names[run]), "ranks",
                               report->comparison.world_sizes[run]);

    if (!first)
        return object;
    json_object_set_new(
        object, "call",
        first->calls[run] ? call_to_json(analysis, (struct call_id){first->rank, first->calls[run]})
                          : json_null());
    if (first->messages[run].moment.call)
        json_object_set_new(object, "message", message_to_json(&first->messages[run]));
    if (first->kind == DIFFERENCE_VALUE) {
        json_object_set_new(object, "value",
                            value_to_json(&first->values.run, first->values.values[run]));
        json_object_set_new(object, "origin", origin_to_json(report, run));
    }
    if (first->order.calls[0]) {
        struct transfer transfer = get_order_transfer(report, run);

        json_object_set_new(object, "receive", transfer_to_json(analysis, &transfer));
    }
    return object;
}

void print_diff_json(const struct diff_report *report)
{
    static const char *const kinds[] = {[DIFFERENCE_MATCH] = "match",
                                        [DIFFERENCE_SEQUENCE] = "sequence",
                                        [DIFFERENCE_VALUE] = "value"};
    const struct comparison_totals *totals = &report->comparison.totals;
    const struct rank_difference *first = report->comparison.first;
    json_auto_t *result =
        json_pack("{so ss? so? so? so}", "same",
                  first || !totals->unknown_count ? json_boolean(!first) : json_null(), "kind",
                  first ? kinds[classify_difference(first)] : NULL, "rank",
                  first ? json_integer(first->rank) : NULL, "call",
                  first ? json_integer(first->calls[!first->calls[0]]) : NULL, "origin",
                  origin_to_json(report, report->origin.cause_run));

    if (first && first->kind == DIFFERENCE_VALUE)
        json_object_update_new(
            result, json_pack("{ss sI sI}", "type", get_type_name(first->values.run.type),
                              "element", (json_int_t)first->values.index, "different_values",
                              (json_int_t)first->values.different_count));
    json_object_update_new(
        result, json_pack("{s[oo] sI sI sI so*}", "runs", run_to_json(report, 0),
                          run_to_json(report, 1), "equal_messages", (json_int_t)totals->equal_count,
                          "skipped_messages", (json_int_t)totals->skipped_count, "unknown_messages",
                          (json_int_t)totals->unknown_count, "unknown",
                          totals->unknown_reason ? json_from_bytes(totals->unknown_reason) : NULL));
    print_json(result);
}
