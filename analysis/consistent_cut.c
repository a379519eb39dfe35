/*
 * The anchor's causal past is the earliest consistent cut. Ranks start at the anchor's time, but no
 * earlier than that cut, and move back until each message that they have received is sent.
 */
#include "analysis/consistent_cut.h"

#include <math.h>

#include "analysis/blocks.h"
#include "analysis/partners.h"

struct cut {
    struct analysis *analysis;
    int rank_count, anchor_rank;
    uint64_t *progress, *minimum;
    ARRAY(struct call_id) senders; /* the result of list_senders */
};

static bool is_successful_poll(const struct cut *cut, struct call_id id)
{
    if (id.number > analysis_get_call_count(cut->analysis, id.rank))
        return false;
    struct call call = analysis_get_call(cut->analysis, id);

    return call.polls && !call.empty;
}

/* A replay may stop at a successful poll only after the poll has received its message. */
static uint32_t count_completed_calls(const struct cut *cut, int rank, uint64_t progress)
{
    return progress / 2 + is_successful_poll(cut, (struct call_id){rank, progress / 2 + 1});
}

static void add_contributors(struct cut *cut, struct call_id id)
{
    rank_set ranks = find_contributing_ranks(cut->analysis, id);

    ARRAY_FOREACH (rank, ranks)
        if (*rank >= 0)
            *array_append(cut->senders) = analysis_find_collective_call(cut->analysis, id, *rank);
    array_free(ranks);
}

static void add_partners(struct cut *cut, struct call_id id)
{
    struct partners partners = find_partner_calls(cut->analysis, id, DIRECTION_RECEIVE);

    for (size_t i = 0; i < partners.count; i++)
        *array_append(cut->senders) = partners.calls[i];
    g_free(partners.calls);
}

/* Lists the calls that began before call `id` returned. An ambiguous receive has all candidates. */
static void list_senders(struct cut *cut, struct call_id id)
{
    struct call call = analysis_get_call(cut->analysis, id);
    enum collective_operation operation = describe_collective(&call).operation;
    bool completes_receive = !call.nonblocking && call.kind == KIND_COLLECTIVE;

    cut->senders.count = 0;
    for (uint32_t i = 0; i < count_transfers(&call); i++) {
        struct transfer transfer = get_transfer_at(cut->analysis, &call, i);

        completes_receive |=
            transfer.direction == DIRECTION_PROBE ||
            (transfer.direction != DIRECTION_SEND && transfer.completed_by == id.number);
    }
    if (completes_receive && call.context && operation > OPERATION_BARRIER)
        add_contributors(cut, id);
    else if (completes_receive)
        add_partners(cut, id);
}

static void include_causal_past(struct cut *cut)
{
    g_autofree uint32_t *visited_counts = g_new0(uint32_t, cut->rank_count);

    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int rank = 0; rank < cut->rank_count; rank++) {
            while (visited_counts[rank] < count_completed_calls(cut, rank, cut->minimum[rank])) {
                has_changed = true;
                list_senders(cut, (struct call_id){rank, ++visited_counts[rank]});
                ARRAY_FOREACH (sender, cut->senders)
                    if (sender->number && sender->rank != cut->anchor_rank)
                        cut->minimum[sender->rank] =
                            MAX(cut->minimum[sender->rank], get_progress_inside(sender->number));
            }
        }
    }
}

static bool has_unsent_message(struct cut *cut, struct call_id id)
{
    list_senders(cut, id);
    ARRAY_FOREACH (sender, cut->senders)
        if (sender->number && cut->progress[sender->rank] < get_progress_inside(sender->number))
            return true;
    return false;
}

/* Moves `rank` to before its first receive of an unsent message. Returns whether it had one. */
static bool exclude_unsent_messages(struct cut *cut, int rank)
{
    uint32_t completed_count = count_completed_calls(cut, rank, cut->progress[rank]);
    struct call_id id = {rank, count_completed_calls(cut, rank, cut->minimum[rank])};

    while (++id.number <= completed_count) {
        if (!has_unsent_message(cut, id))
            continue;
        id.number -= id.number > 1 && is_successful_poll(cut, id);
        cut->progress[rank] = MAX(cut->minimum[rank], get_progress_before(id.number));
        return true;
    }
    return false;
}

/* `call` is the anchor's, and may have number 0. */
static uint64_t estimate_progress(const struct cut *cut, int rank, struct cut_anchor anchor,
                                  const struct call *call)
{
    uint32_t count = analysis_get_call_count(cut->analysis, rank);
    bool is_after = anchor.progress == get_progress_after(anchor.call);

    if (!count)
        return 0;
    double time = anchor.is_at_end ? INFINITY
                  : !anchor.call   ? -INFINITY
                  : is_after       ? call->end
                                   : call->start;
    uint32_t same_collective =
        anchor.call && !anchor.is_at_end && call->kind == KIND_COLLECTIVE && call->context
            ? analysis_find_collective_call(cut->analysis, call->id, rank).number
            : 0;
    uint32_t next =
        same_collective
            ? same_collective + is_after
            : BISECT(i, 1, count + 1,
                     analysis_get_call(cut->analysis, (struct call_id){rank, i}).end < time);
    struct call last = analysis_get_call(cut->analysis, (struct call_id){rank, count});

    /* A call that must have begun also returns, unless it receives something unsent. */
    next = MAX(next, (cut->minimum[rank] + 1) / 2 + 1);
    return get_progress_before(MIN(next, count + (last.returned && last.kind != KIND_FINALIZE)));
}

uint64_t *find_consistent_cut(struct analysis *analysis, const struct recording *recording,
                              struct cut_anchor anchor)
{
    int rank_count = recording->ranks[recording->rank_count - 1].number + 1;
    g_autofree uint64_t *minimum = g_new0(uint64_t, rank_count);
    struct cut cut = {analysis, rank_count, anchor.rank, g_new0(uint64_t, rank_count),
                      .minimum = minimum};
    struct call call = anchor.call
                           ? analysis_get_call(analysis, (struct call_id){anchor.rank, anchor.call})
                           : (struct call){0};

    minimum[anchor.rank] = anchor.progress;
    include_causal_past(&cut);
    for (int rank = 0; rank < rank_count; rank++) {
        uint64_t estimate = rank == anchor.rank ? 0 : estimate_progress(&cut, rank, anchor, &call);

        cut.progress[rank] = MAX(minimum[rank], estimate);
    }
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int rank = 0; rank < rank_count; rank++)
            has_changed |= exclude_unsent_messages(&cut, rank);
    }
    array_free(cut.senders);
    return cut.progress;
}
