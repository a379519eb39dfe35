/* Orders one-sided accesses by epochs, and by the messages and collectives between the two ranks.
 */
#include "analysis/one_sided.h"

#include "analysis/blocks.h"
#include "analysis/collectives.h"
#include "analysis/epochs.h"
#include "analysis/transfers.h"

struct access_order {
    const struct journal *origin;
    /* The origin's call `key` returned after the target's call `value` began. */
    pairs preceding;
    /* The origin's call `key` began before the target's call `value` returned. */
    pairs following;
    /* The origin's MPI_Win_fence or MPI_Win_complete, and the call that ends the target's epoch. */
    pairs epoch_ends;
    uint32_t created_by, freed_by; /* the target's calls */
};

static bool is_epoch_end(const struct journal *journal, uint32_t call)
{
    return is_call_to(journal, call, "MPI_Win_fence") ||
           is_call_to(journal, call, "MPI_Win_complete");
}

static void find_completions(const struct journal *journal, int member,
                             struct window_access *access)
{
    uint32_t start = access->call.number;
    const struct context *window = get_call_context(journal, start);

    for (uint32_t index = BISECT(i, 0, window->synchronisations.count,
                                 window->synchronisations.items[i] < start);
         index < window->synchronisations.count && !access->remote_completion; index++) {
        uint32_t call = window->synchronisations.items[index];
        const char *function = get_call_site(journal, call)->record->function;
        const struct transfer_record *target = find_transfer_record(journal, call, RECORD_SEND);

        if ((target && (int)target->head.value != member) ||
            !(g_str_has_prefix(function, "MPI_Win_flush") ||
              g_str_has_prefix(function, "MPI_Win_unlock") || is_epoch_end(journal, call)))
            continue;
        if (!access->local_completion || call < access->local_completion)
            access->local_completion = call;
        if (!strstr(function, "_local"))
            access->remote_completion = call;
    }
}

struct window_access get_window_access(const struct analysis *analysis, struct call_id id)
{
    const struct journal *journal = find_journal(analysis, id.rank);
    const struct context *window = get_call_context(journal, id.number);
    const struct transfer_record *send = find_transfer_record(journal, id.number, RECORD_SEND);
    const struct transfer_record *receive =
        find_transfer_record(journal, id.number, RECORD_RECEIVE);
    int member = send || receive ? (int)(send ? send : receive)->head.value : PEER_NONE;
    uint32_t offset = find_call_detail(journal, id.number, RECORD_TARGET, 0);
    struct window_access access = {
        .call = id,
        .target = translate_peer(window, member),
        .reads = receive,
        .is_conditional = is_call_to(journal, id.number, "MPI_Compare_and_swap"),
        .reduction = send ? send->tag : REDUCTION_NONE,
        .local_completion = int_map_get(journal->request_completions, id.number),
    };

    access.writes = send && access.reduction != REDUCTION_NO_OP;
    access.is_atomic = access.reduction || access.is_conditional;
    find_completions(journal, member, &access);
    if (!offset)
        return access;
    const struct target_record *record = (const void *)&journal->words[offset + 1];
    const struct context *view =
        access.target >= 0 ? find_context_view(analysis, window->shared, access.target) : NULL;

    access.displacement = record->displacement;
    access.buffer = make_buffer(journal, 0, record->count, get_record(journal, offset).id);
    access.is_located = view && view->window;
    if (access.is_located)
        access.buffer.address =
            view->window->base + (uint64_t)record->displacement * view->window->displacement_unit;
    return access;
}

static void add_order(pairs *list, uint32_t origin_call, uint32_t target_call)
{
    if (origin_call && target_call)
        insert_pair(list, origin_call, target_call);
}

static void add_message_order(struct access_order *order, struct analysis *analysis,
                              const struct call *call, int target)
{
    for (uint32_t i = 0; i < count_transfers(call); i++) {
        struct transfer transfer = get_transfer_at(analysis, call, i);

        if (transfer.peer != target || transfer.pairing != PAIRING_EXACT)
            continue;
        if (is_transfer_received_in(&transfer, call))
            add_order(&order->preceding, call->id.number, transfer.match.number);
        else if (transfer.direction == DIRECTION_SEND && i < call->transfers)
            add_order(
                &order->following, call->id.number,
                analysis_get_transfer(analysis, transfer.match, transfer.match_index).completed_by);
    }
}

/* Whether the blocking collective `id` cannot return before `rank` has entered it. */
static bool waits_for_rank(struct analysis *analysis, struct call_id id, int rank)
{
    const struct journal *journal = find_journal(analysis, id.rank);
    rank_set contributors = find_contributing_ranks(analysis, id);
    bool waits = is_call_to(journal, id.number, "MPI_Barrier") &&
                 !get_call_context(journal, id.number)->record.remote_size;

    ARRAY_FOREACH (contributor, contributors)
        waits |= *contributor == rank;
    array_free(contributors);
    return waits;
}

static void add_collective_order(struct access_order *order, struct analysis *analysis,
                                 const struct call *call, int target)
{
    struct call_id other = analysis_find_collective_call(analysis, call->id, target);

    if (other.number && waits_for_rank(analysis, call->id, target))
        add_order(&order->preceding, call->id.number, other.number);
    if (other.number && waits_for_rank(analysis, other, call->id.rank))
        add_order(&order->following, call->id.number, other.number);
}

/* Advances `*index` past the next MPI_Win_post to `member` in `view`, and finds that epoch's end.
 */
static struct call_interval find_next_exposure(const struct journal *journal,
                                               const struct context *view, int member,
                                               uint32_t *index)
{
    struct call_interval exposure = {0};

    while (*index < view->synchronisations.count && !exposure.last) {
        uint32_t call = view->synchronisations.items[(*index)++],
                 end = journal->calls.items[call].end;

        if (is_call_to(journal, call, "MPI_Win_post") &&
            call_group_has_member(journal, call, member))
            exposure.first = call;
        else if (exposure.first && ends_exposure_epoch(journal, call) &&
                 !(end && get_record(journal, end).id))
            exposure.last = call;
    }
    return exposure;
}

static void add_epoch_order(struct access_order *order, const struct analysis *analysis,
                            const struct context *own, const struct context *other, int target)
{
    const struct journal *origin = order->origin;
    struct call_interval exposure = {0};
    uint32_t index = 0;

    ARRAY_FOREACH (call, own->synchronisations) {
        if (is_call_to(origin, *call, "MPI_Win_fence")) {
            uint32_t fence = find_collective_call(analysis, origin, *call, 0, target);

            add_order(&order->preceding, *call, fence);
            add_order(&order->epoch_ends, *call, fence);
        } else if (is_call_to(origin, *call, "MPI_Win_start") &&
                   call_group_has_member(origin, *call, other->record.rank)) {
            exposure =
                find_next_exposure(find_journal(analysis, target), other, own->record.rank, &index);
            add_order(&order->preceding, *call, exposure.first);
        } else if (is_call_to(origin, *call, "MPI_Win_complete")) {
            add_order(&order->epoch_ends, *call, exposure.last);
        }
    }
}

/* Merges `added` into `list`. Both are sorted, and appending keeps that linear. */
static void merge_pairs(pairs *list, pairs added)
{
    pairs merged = {0};

    for (uint32_t i = 0, j = 0; i < list->count || j < added.count;) {
        bool is_from_list =
            j == added.count || (i < list->count && list->items[i].key < added.items[j].key);

        *array_append(merged) = is_from_list ? list->items[i++] : added.items[j++];
    }
    array_free(*list);
    array_free(added);
    *list = merged;
}

struct access_order *access_order_new(struct analysis *analysis, uint32_t window, int origin,
                                      int target)
{
    struct access_order *order = g_new0(struct access_order, 1);
    const struct context *own = find_context_view(analysis, window, origin),
                         *other = find_context_view(analysis, window, target);

    order->origin = find_journal(analysis, origin);
    if (!own || !other)
        return order;
    order->created_by = other->created_by;
    order->freed_by = other->freed_by;
    add_epoch_order(order, analysis, own, other, target);
    pairs epoch_starts = order->preceding;

    order->preceding = (pairs){0};
    for (uint32_t number = own->created_by + 1;
         origin != target && number < (own->freed_by ? own->freed_by : order->origin->calls.count);
         number++) {
        struct call call = analysis_get_call(analysis, (struct call_id){origin, number});

        add_message_order(order, analysis, &call, target);
        if (call.kind == KIND_COLLECTIVE && !call.nonblocking)
            add_collective_order(order, analysis, &call, target);
    }
    merge_pairs(&order->preceding, epoch_starts);
    for (uint32_t i = 1; i < order->preceding.count; i++)
        order->preceding.items[i].value =
            MAX(order->preceding.items[i].value, order->preceding.items[i - 1].value);
    for (uint32_t i = order->following.count; i > 1; i--)
        order->following.items[i - 2].value =
            MIN(order->following.items[i - 2].value, order->following.items[i - 1].value);
    return order;
}

void access_order_free(struct access_order *order)
{
    array_free(order->preceding);
    array_free(order->following);
    array_free(order->epoch_ends);
    free(order);
}

struct call_interval access_order_get_interval(const struct access_order *order,
                                               const struct window_access *access)
{
    uint32_t completion = access->reads ? access->local_completion : access->remote_completion;
    uint32_t index = find_pair_index(&order->preceding, access->call.number);
    struct call_interval interval = {index ? order->preceding.items[index - 1].value
                                           : order->created_by,
                                     order->freed_by ? order->freed_by : UINT32_MAX};

    if (access->target == access->call.rank)
        interval.first = access->call.number;
    if (!completion)
        return interval;
    if (is_epoch_end(order->origin, completion)) {
        const struct pair *end = find_pair(&order->epoch_ends, completion);

        interval.last = end ? end->value : interval.last;
    } else if (access->target == access->call.rank) {
        interval.last = completion;
    } else if ((index = find_pair_index(&order->following, completion + 1)) <
               order->following.count) {
        interval.last = MIN(interval.last, order->following.items[index].value);
    }
    return interval;
}
