/*
 * Determines the ranks that a blocked call depends on. MPI requires some dependencies, such as a
 * receive's on its sender. Others exist only if the library chose not to buffer, or chose a certain
 * algorithm. Those are tentative, and count only if nothing else explains why the call is blocked.
 */
#include "analysis/dependencies.h"

#include "analysis/absent_ranks.h"
#include "analysis/blocks.h"
#include "analysis/channels.h"
#include "analysis/collectives.h"
#include "analysis/epochs.h"

/* No MPI library's default eager limit is higher. */
enum { MAX_EAGER_BYTES = 256 << 10 };

static void add_dependency(struct wait *wait, struct dependency dependency)
{
    if (dependency.count)
        *array_append(wait->dependencies) = dependency;
}

static rank_set get_absent_ranks(struct dependency_finder *finder, const struct journal *journal,
                                 uint32_t call, uint32_t transfer, uint64_t instance)
{
    uint32_t number = int_map_get(finder->instance_numbers, instance);

    if (!number) {
        *array_append(finder->absent_ranks) =
            find_absent_ranks(finder->analysis, journal, call, transfer);
        number = int_map_set(&finder->instance_numbers, instance, finder->absent_ranks.count);
    }
    return finder->absent_ranks.items[number - 1];
}

/* The members of `absent` that are in `selected`, which it frees. */
static rank_set intersect_ranks(rank_set absent, rank_set selected)
{
    g_autoptr(GHashTable) is_selected = NULL;
    rank_set result = {0};

    ARRAY_FOREACH (rank, selected)
        int_map_set(&is_selected, (uint32_t)*rank, true);
    ARRAY_FOREACH (rank, absent)
        if (int_map_get(is_selected, (uint32_t)*rank))
            *array_append(result) = *rank;
    array_free(selected);
    return result;
}

/* The members of `absent` without which the collective `id` cannot complete in any library. */
static rank_set select_required_ranks(struct analysis *analysis, struct call_id id, rank_set absent)
{
    const struct journal *journal = find_journal(analysis, id.rank);
    struct call call = analysis_get_call(analysis, id);
    enum collective_operation operation = describe_collective(&call).operation;

    if (get_call_context(journal, id.number)->record.origin == ORIGIN_FILE ||
        get_call_value(journal, id.number, VALUE_ASSERTION) & ASSERT_NOPRECEDE)
        return (rank_set){0};
    if (operation == OPERATION_OTHER || operation == OPERATION_BARRIER)
        return absent;
    return intersect_ranks(absent, find_contributing_ranks(analysis, id));
}

/* A rank with no readable journal may have entered a collective that another is absent from. */
static rank_set remove_unreadable_ranks(const struct analysis *analysis, rank_set absent)
{
    rank_set readable = {0};

    ARRAY_FOREACH (rank, absent)
        if (!analysis_get_journal_error(analysis, *rank))
            *array_append(readable) = *rank;
    if (readable.count && readable.count < absent.count)
        return readable;
    array_free(readable);
    return absent;
}

static rank_set list_neighbors(const struct context *context)
{
    const struct topology_record *topology = context->topology;
    rank_set neighbors = {0};

    for (int64_t i = 0; i < (int64_t)topology->source_count + topology->destination_count; i++)
        *array_append(neighbors) = translate_peer(context, topology->ranks[i]);
    return neighbors;
}

static void depend_on_collective(struct dependency_finder *finder, struct wait *wait,
                                 const struct journal *journal, uint32_t call, uint32_t transfer)
{
    struct call_id defined = {journal->rank->number, get_defining_call(journal, call, transfer)};
    const struct context *context = get_call_context(journal, defined.number);
    uint64_t instance = get_collective_instance(finder->analysis, journal, call, transfer);
    rank_set absent = get_absent_ranks(finder, journal, call, transfer, instance);

    if (!absent.count)
        return;
    rank_set required = remove_unreadable_ranks(
        finder->analysis, select_required_ranks(finder->analysis, defined, absent));

    if (required.count) {
        add_dependency(wait, (struct dependency){required.items, required.count, false, transfer,
                                                 .instance = instance});
        return;
    }
    if (get_call_site(journal, defined.number)->record->traits & NEIGHBORS && context->topology)
        absent = intersect_ranks(absent, list_neighbors(context));
    add_dependency(wait, (struct dependency){absent.items, absent.count, true, transfer, instance,
                                             .is_tentative = true});
}

static const struct site_record *get_defining_site(const struct journal *journal, uint32_t transfer)
{
    return get_call_site(
               journal, get_defining_call(journal, find_transfer_call(journal, transfer), transfer))
        ->record;
}

static bool has_unready_partitions(const struct journal *journal, uint32_t send)
{
    uint32_t call = get_defining_call(journal, find_transfer_call(journal, send), send);

    return int_map_get(journal->ready_partition_counts, send) <
           get_call_value(journal, call, VALUE_PARTITIONS);
}

/* A transfer whose counterpart is posted still needs the peer to mark or to move its data. */
static void depend_on_match(struct wait *wait, const int *rank, uint32_t transfer,
                            struct match_range matches)
{
    const struct journal *peer = matches.candidates.journal;

    if (matches.pairing != PAIRING_EXACT)
        return;
    uint32_t match = *matches.candidates.transfers;
    const struct transfer_entry *entry = &peer->transfers.items[match];

    if (entry->direction == DIRECTION_SEND && has_unready_partitions(peer, match))
        add_dependency(wait, (struct dependency){rank, 1, .transfer = transfer});
    else if (!entry->done && is_outside_mpi(peer))
        add_dependency(wait,
                       (struct dependency){rank, 1, .transfer = transfer, .is_tentative = true});
}

static void depend_on_peer(const struct dependency_finder *finder, struct wait *wait,
                           struct journal *journal, uint32_t transfer)
{
    const struct transfer_entry *entry = &journal->transfers.items[transfer];
    struct route route = journal->routes.items[entry->route];
    const struct group *peers = journal->contexts.items[route.context].remote;
    unsigned traits = get_defining_site(journal, transfer)->traits;

    if (!peers || entry->done || entry->has_message || entry->cancelling || route.peer < PEER_ANY ||
        route.peer >= peers->size || (route.sends && (route.peer < 0 || traits & BUFFERED)))
        return;
    if (route.sends && has_unready_partitions(journal, transfer)) {
        add_dependency(wait, (struct dependency){&journal->rank->number, .count = 1});
        return;
    }
    if (!entry->queued && has_pending_send(finder->unmatched, journal, transfer))
        return;
    if (route.peer == PEER_ANY) {
        add_dependency(wait,
                       (struct dependency){peers->ranks, peers->size, true, .transfer = transfer});
        return;
    }
    const int *rank = &peers->ranks[route.peer];
    const struct journal *peer = entry->queued ? find_journal(finder->analysis, *rank) : NULL;
    struct match_range matches = peer && !peer->error
                                     ? find_matches(finder->analysis, journal, transfer)
                                     : (struct match_range){0};

    if (matches.pairing != PAIRING_NONE)
        depend_on_match(wait, rank, transfer, matches);
    else
        add_dependency(
            wait,
            (struct dependency){
                rank, 1, .transfer = transfer,
                .is_tentative = route.sends && !(traits & SYNCHRONOUS) &&
                                get_transfer_by_number(finder->analysis, journal, transfer).bytes <=
                                    MAX_EAGER_BYTES});
}

/* MPI_Buffer_detach waits until the buffered messages have left the buffer. */
static void depend_on_buffered_sends(const struct dependency_finder *finder, struct wait *wait,
                                     struct journal *journal)
{
    g_autoptr(GHashTable) seen_routes = NULL;

    for (uint32_t i = 1; i < journal->transfers.count; i++) {
        const struct transfer_entry *entry = &journal->transfers.items[i];
        struct route route = journal->routes.items[entry->route];
        const struct group *peers = journal->contexts.items[route.context].remote;

        if (route.sends && entry->queued && peers && route.peer < peers->size &&
            get_defining_site(journal, i)->traits & BUFFERED &&
            find_matches(finder->analysis, journal, i).pairing == PAIRING_NONE &&
            int_map_increment(&seen_routes, entry->route) == 1)
            add_dependency(wait, (struct dependency){&peers->ranks[route.peer], 1, .transfer = i,
                                                     .is_tentative = true});
    }
}

static void depend_on_window(const struct dependency_finder *finder, struct wait *wait,
                             const struct journal *journal, uint32_t call)
{
    enum call_kind kind = get_call_site(journal, call)->record->kind;

    if (kind != KIND_WINDOW && kind != KIND_ONE_SIDED)
        return;
    struct window_blockers blockers = find_window_blockers(finder->analysis, journal, call);

    /* The request of MPI_Rput may complete as soon as its buffer is copied. */
    add_dependency(wait, (struct dependency){
                             blockers.ranks.items, blockers.ranks.count, blockers.any,
                             .is_tentative = call != wait->call &&
                                             !find_transfer_record(journal, call, RECORD_RECEIVE)});
}

/* If all the dependencies are tentative, the call is blocked by at least one of them. */
static void resolve_tentative_dependencies(struct wait *wait)
{
    uint32_t kept = 0;

    ARRAY_FOREACH (dependency, wait->dependencies)
        if (!dependency->is_tentative)
            wait->dependencies.items[kept++] = *dependency;
    if (kept)
        wait->dependencies.count = kept;
    else
        wait->any = true;
}

struct wait find_dependencies(struct dependency_finder *finder, struct journal *journal,
                              const struct last_call *last)
{
    const struct site_record *site = get_call_site(journal, last->number)->record;
    struct wait wait = {.call = last->number, .any = site->traits & WAITS_FOR_ANY};

    if (site->traits & NONBLOCKING)
        return wait;
    if (site->kind == KIND_FINALIZE || site->traits & COLLECTIVE ||
        is_group_collective(journal, last->number))
        depend_on_collective(finder, &wait, journal, last->number, 0);
    if (site->kind == KIND_LOCAL && site->traits & BUFFERED)
        depend_on_buffered_sends(finder, &wait, journal);
    depend_on_window(finder, &wait, journal, last->number);
    ARRAY_FOREACH (awaited, last->awaited) {
        uint32_t transfer = awaited->key, previous_count = wait.dependencies.count;

        if (transfer && journal->transfers.items[transfer].direction == DIRECTION_COLLECTIVE)
            depend_on_collective(finder, &wait, journal, find_transfer_call(journal, transfer),
                                 transfer);
        else if (transfer)
            depend_on_peer(finder, &wait, journal, transfer);
        else if (awaited->value)
            depend_on_window(finder, &wait, journal, awaited->value);
        if (wait.any && wait.dependencies.count == previous_count) {
            wait.dependencies.count = 0;
            break;
        }
    }
    if (!wait.any)
        resolve_tentative_dependencies(&wait);
    return wait;
}
