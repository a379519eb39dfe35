/* Clocks are too coarse to order differences, so they only choose among independent ones. */
#include "analysis/first_difference.h"

#include "analysis/blocks.h"
#include "analysis/collectives.h"
#include "analysis/transfers.h"

/* A rank that ends early was usually killed, above all if it was waiting in MPI. */
enum priority { PRIORITY_CALL, PRIORITY_ENDED, PRIORITY_ENDED_IN_CALL, PRIORITY_MATCH };

struct candidate {
    const struct rank_difference *difference;
    enum priority priority;
    double time;
};

struct dependency_search {
    struct analysis *analysis;
    GHashTable *first_calls;    /* by rank: the call from which it differs */
    GHashTable *equal_contexts; /* whose earlier collectives precede every member's difference */
};

static bool is_after_difference(const struct dependency_search *search, struct call_id id)
{
    uint32_t first_call = int_map_get(search->first_calls, id.rank);

    return first_call && id.number >= first_call;
}

static bool has_differing_call(const struct dependency_search *search, struct call_id id,
                               const int *ranks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ranks[i] != id.rank && ranks[i] >= 0 && int_map_get(search->first_calls, ranks[i]) &&
            is_after_difference(search,
                                analysis_find_collective_call(search->analysis, id, ranks[i])))
            return true;
    return false;
}

/* `id` started the collective, and `call` has its arguments. */
static bool does_collective_depend(struct dependency_search *search, struct call_id id,
                                   const struct call *call)
{
    if (!call->context || !(call->traits & COLLECTIVE) ||
        int_map_get(search->equal_contexts, call->context))
        return false;
    struct members members = analysis_get_members(search->analysis, call->context, id.rank);
    enum collective_operation operation = describe_collective(call).operation;

    if (!has_differing_call(search, id, members.ranks, members.size) &&
        !has_differing_call(search, id, members.remote, members.remote_size)) {
        /* A non-blocking collective may complete before one that started later. */
        if (!call->nonblocking && call->kind != KIND_PREPARE)
            int_map_set(&search->equal_contexts, call->context, true);
        return false;
    }
    if (operation == OPERATION_OTHER || operation == OPERATION_BARRIER)
        return true;
    rank_set sources = find_contributing_ranks(search->analysis, call->id);
    bool depends = has_differing_call(search, id, sources.items, sources.count);

    array_free(sources);
    return depends;
}

static bool does_call_depend(struct dependency_search *search, const struct call *call)
{
    if (!count_transfers(call))
        return call->returned && call->kind != KIND_PREPARE &&
               does_collective_depend(search, call->id, call);
    for (uint32_t i = 0; call->kind != KIND_SEND && i < count_transfers(call); i++) {
        struct transfer transfer = get_transfer_at(search->analysis, call, i);

        if (is_transfer_received_in(&transfer, call) && is_after_difference(search, transfer.match))
            return true;
        if (transfer.direction != DIRECTION_COLLECTIVE || transfer.completed_by != call->id.number)
            continue;
        struct call defining = analysis_get_call(
            search->analysis, analysis_get_defining_call(search->analysis, &transfer));

        if (does_collective_depend(search, transfer.call, &defining))
            return true;
    }
    return false;
}

static bool does_rank_depend(struct dependency_search *search, int rank)
{
    bool depends = false;

    for (uint32_t number = int_map_get(search->first_calls, rank); !depends && number > 1;) {
        struct call call = analysis_get_call(search->analysis, (struct call_id){rank, --number});

        depends = does_call_depend(search, &call);
    }
    g_clear_pointer(&search->equal_contexts, g_hash_table_unref);
    return depends;
}

size_t find_independent_call(struct analysis *analysis, const struct call_id *calls, size_t count)
{
    struct dependency_search search = {.analysis = analysis};
    size_t index = 0;

    for (size_t i = 0; i < count; i++)
        int_map_set(&search.first_calls, calls[i].rank, calls[i].number);
    while (count > 1 && index < count && does_rank_depend(&search, calls[index].rank))
        index++;
    g_clear_pointer(&search.first_calls, g_hash_table_unref);
    return index < count ? index : 0;
}

static struct candidate make_candidate(struct analysis *const analyses[RUN_COUNT],
                                       const struct recording *const recordings[RUN_COUNT],
                                       const struct rank_difference *difference)
{
    int rank = difference->rank;

    for (int run = 0; run < RUN_COUNT; run++) {
        struct call_id last = {rank, analysis_get_call_count(analyses[run], rank)};

        if (!difference->calls[run])
            return (struct candidate){
                difference,
                last.number && !analysis_get_call(analyses[run], last).returned
                    ? PRIORITY_ENDED_IN_CALL
                    : PRIORITY_ENDED,
                recording_find_rank(recordings[run], rank, NULL)->metadata.ended};
    }
    return (struct candidate){
        difference, difference->kind == DIFFERENCE_MATCH ? PRIORITY_MATCH : PRIORITY_CALL,
        analysis_get_call(analyses[0], (struct call_id){rank, difference->calls[0]}).start};
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *first = left, *second = right;

    if (first->priority != second->priority)
        return (int)first->priority - (int)second->priority;
    return (first->time > second->time) - (first->time < second->time);
}

const struct rank_difference *
find_first_difference(struct analysis *const analyses[RUN_COUNT],
                      const struct recording *const recordings[RUN_COUNT],
                      const struct rank_difference *differences, size_t count)
{
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(struct candidate));
    struct dependency_search searches[RUN_COUNT] = {{.analysis = analyses[0]},
                                                    {.analysis = analyses[1]}};
    guint index = 0, sender_count = 0;

    for (const struct rank_difference *next = differences; next < differences + count; next++) {
        if (next->kind == DIFFERENCE_NONE)
            continue;
        struct candidate candidate = make_candidate(analyses, recordings, next);

        g_array_append_val(candidates, candidate);
        sender_count += next->kind != DIFFERENCE_MATCH;
        for (int run = 0; run < RUN_COUNT && next->kind != DIFFERENCE_MATCH; run++)
            int_map_set(&searches[run].first_calls, next->rank,
                        next->calls[run] ? next->calls[run]
                                         : analysis_get_call_count(analyses[run], next->rank) + 1);
    }
    g_array_sort(candidates, compare_candidates);
    const struct candidate *items = (void *)candidates->data;

    while (sender_count > 1 && index < sender_count &&
           (does_rank_depend(&searches[0], items[index].difference->rank) ||
            does_rank_depend(&searches[1], items[index].difference->rank)))
        index++;
    for (int run = 0; run < RUN_COUNT; run++)
        g_clear_pointer(&searches[run].first_calls, g_hash_table_unref);
    /* Collectives that do not synchronise can make each difference appear to follow another. */
    return candidates->len ? items[index < sender_count ? index : 0].difference : NULL;
}
