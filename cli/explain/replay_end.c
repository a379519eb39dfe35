/* Relates the end of a recovered trace to the journal, which may have later calls. */
#include "cli/explain/replay_end.h"

#include "rr/recovery.h"

enum { MAX_LISTED_RANKS = 4 };

/* An estimate, as both clocks are sampled. 0 if the rank had made no call. */
static uint32_t find_last_saved_call(struct analysis *analysis, const struct rank *rank)
{
    double end = rank->metadata.replay_end - analysis_get_epoch(analysis);
    uint32_t count = analysis_get_call_count(analysis, rank->number);

    return BISECT(i, 0, count,
                  analysis_get_call(analysis, (struct call_id){rank->number, i + 1}).start <= end);
}

void append_replay_ends(GString *out, const struct report *report)
{
    size_t count = 0;

    for (size_t i = 0; i < report->recording->rank_count; i++) {
        const struct rank *rank = &report->recording->ranks[i];
        g_autofree char *text = describe_replay_end(rank);

        if (!text || count++ >= MAX_LISTED_RANKS)
            continue;
        uint32_t call = find_last_saved_call(report->analysis, rank);

        g_string_append_printf(out, "%sRank %d: %s", count == 1 ? "\n" : "", rank->number, text);
        if (call)
            g_string_append_printf(out, " That is near MPI call %u of %u.", call,
                                   analysis_get_call_count(report->analysis, rank->number));
        g_string_append_c(out, '\n');
    }
    if (count > MAX_LISTED_RANKS)
        g_string_append_printf(out, "'rrmpi info' lists %zu more such ranks.\n",
                               count - MAX_LISTED_RANKS);
}

json_t *replay_ends_to_json(const struct report *report)
{
    json_t *list = json_array();

    for (size_t i = 0; i < report->recording->rank_count; i++) {
        const struct rank *rank = &report->recording->ranks[i];

        if (rank->metadata.replay_end)
            json_array_append_new(
                list, json_pack("{si sf sI}", "rank", rank->number, "seconds",
                                rank->metadata.replay_end - rank->metadata.started, "near_call",
                                (json_int_t)find_last_saved_call(report->analysis, rank)));
    }
    return list;
}
