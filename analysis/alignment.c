/* Receives are paired separately from sends, since polling interleaves them differently. */
#include "analysis/alignment.h"

#include "analysis/blocks.h"
#include "analysis/collectives.h"
#include "analysis/transfers.h"

/* For a rank. A reordered call is read by a debugger stop, which is slow. */
enum { MAX_REORDERED_CALLS = 1000 };

int get_world_size(const struct analysis *analysis, int rank)
{
    int size = 0;

    for (uint32_t i = 0; i < analysis_get_context_count(analysis, rank); i++) {
        uint32_t context = analysis_get_context_info(analysis, rank, i).context;

        size = MAX(size, analysis_get_members(analysis, context, rank).size);
    }
    return size;
}

static void queue_receives(struct aligned_run *run)
{
    const struct call *call = &run->call;
    bool may_reorder = call->traits & (WAITS_FOR_ANY | POLLS);

    for (uint32_t i = 0; i < (may_reorder ? count_transfers(call) : call->transfers); i++) {
        struct transfer transfer = get_transfer_at(run->analysis, call, i);
        struct receive_entry entry = {
            transfer.call.number, transfer.index, transfer.cancelled ? 0 : transfer.completed_by,
            transfer.peer,        transfer.tag,   transfer.any_source || transfer.any_tag};

        if (transfer.direction == DIRECTION_PROBE)
            run->last_probe = entry;
        if (transfer.direction != DIRECTION_RECEIVE)
            continue;
        /* A receive of the message that a wildcard probe found is as good as a wildcard. */
        entry.is_wildcard |= call->traits & MATCHED ||
                             (run->last_probe.is_wildcard && run->last_probe.peer == entry.peer &&
                              run->last_probe.tag == entry.tag);
        struct receive_queue *queue = i < call->transfers ? &run->started : &run->completed;

        *array_append(queue->entries) = entry;
    }
}

static bool select_sending_call(struct aligned_run *run)
{
    const struct call *call = &run->call;

    if (call->empty)
        return false;
    if (call->kind != KIND_SEND && call->kind != KIND_COLLECTIVE)
        queue_receives(run);
    if (call->kind != KIND_RECEIVE && call->kind != KIND_PROBE)
        list_call_messages(run->analysis, call, DIRECTION_SEND, &run->messages);
    return run->messages.count || call->traits & COLLECTIVE || call->kind == KIND_FINALIZE ||
           call->kind == KIND_ABORT;
}

/* `call` has the buffers, and the operation runs from call `first` to call `last`. */
static void add_result(struct aligned_run *run, const struct call *call, uint32_t first,
                       uint32_t last)
{
    enum collective_operation operation = describe_collective(call).operation;
    struct members members = analysis_get_members(run->analysis, call->context, call->id.rank);
    bool is_source = operation == OPERATION_BCAST && call->root == call->id.rank;

    if ((operation != OPERATION_BCAST && operation != OPERATION_REDUCE &&
         operation != OPERATION_ALLREDUCE) ||
        members.size != run->world_size || members.remote_size || call->error ||
        !g_strcmp0(call->communicator, "MPI_COMM_SELF"))
        return;
    struct message result = {is_source ? DIRECTION_SEND : DIRECTION_RECEIVE, PEER_ANY, TAG_ANY,
                             is_source ? call->send : call->receive,
                             .moment = {is_source ? first : last, !is_source}};

    result.size =
        result.moment.call && (operation != OPERATION_REDUCE || call->root == call->id.rank)
            ? buffer_get_size(&result.buffer)
            : -1;
    *array_append(run->messages) = result;
}

static bool select_result_call(struct aligned_run *run)
{
    const struct call *call = &run->call;
    uint32_t number = call->id.number;

    if (call->kind == KIND_COLLECTIVE && !call->transfers)
        add_result(run, call, number, call->returned ? number : 0);
    for (uint32_t i = 0;
         (call->kind == KIND_COLLECTIVE || call->kind == KIND_START) && i < call->transfers; i++) {
        struct transfer transfer = analysis_get_transfer(run->analysis, call->id, i);
        struct call defining =
            analysis_get_call(run->analysis, analysis_get_defining_call(run->analysis, &transfer));

        add_result(run, &defining, number, transfer.completed_by);
    }
    return run->messages.count;
}

static void advance_run(const struct alignment *alignment, struct aligned_run *run)
{
    uint32_t count = analysis_get_call_count(run->analysis, alignment->rank);

    if (!run->last_visited && count)
        run->world_size = get_world_size(run->analysis, alignment->rank);
    run->messages.count = 0;
    while (run->last_visited < count) {
        run->call = analysis_get_call(run->analysis,
                                      (struct call_id){alignment->rank, ++run->last_visited});
        if (alignment->compares_results ? select_result_call(run) : select_sending_call(run))
            return;
    }
    run->call = (struct call){.id.rank = alignment->rank};
}

static const struct receive_entry *get_queue_head(const struct receive_queue *queue)
{
    return queue->first < queue->entries.count ? &queue->entries.items[queue->first] : NULL;
}

/* Makes the receives at the head of the queues the current calls. */
static void select_unpaired_receives(struct alignment *alignment)
{
    for (struct aligned_run *run = alignment->runs; run < alignment->runs + RUN_COUNT; run++) {
        const struct receive_entry *entry = get_queue_head(&run->started);

        if (entry)
            run->call =
                analysis_get_call(run->analysis, (struct call_id){alignment->rank, entry->call});
        run->messages.count = 0;
    }
}

static void add_order_difference(struct alignment *alignment, const struct receive_entry *first,
                                 const struct receive_entry *second, bool is_wildcard)
{
    struct order_difference difference = {{first->call, second->call},
                                          {first->index, second->index},
                                          first->completed_by,
                                          is_wildcard};

    if (!alignment->first_order.calls[0])
        alignment->first_order = difference;
    if (is_wildcard && !alignment->first_wildcard.calls[0])
        alignment->first_wildcard = difference;
    if (!alignment->recent_order.calls[0] || is_wildcard > alignment->recent_order.is_wildcard)
        alignment->recent_order = difference;
}

/* Returns false at a pair of receives whose difference no earlier order difference explains. */
static bool pair_receives(struct alignment *alignment, struct receive_queue *first_queue,
                          struct receive_queue *second_queue, bool are_completions)
{
    const struct receive_entry *first, *second;

    for (; (first = get_queue_head(first_queue)) && (second = get_queue_head(second_queue));
         first_queue->first++, second_queue->first++) {
        bool is_wildcard = first->is_wildcard && second->is_wildcard;

        if (first->peer == second->peer && first->tag == second->tag)
            continue;
        if (!is_wildcard && !are_completions && !alignment->first_order.calls[0])
            return false;
        if (is_wildcard != are_completions && first->completed_by && second->completed_by)
            add_order_difference(alignment, first, second, is_wildcard);
    }
    // NOLINTBEGIN(clang-analyzer-core.NonNullParamChecker): an empty queue has `first` 0
    array_compact_queue(first_queue->entries, first_queue->first);
    array_compact_queue(second_queue->entries, second_queue->first);
    // NOLINTEND(clang-analyzer-core.NonNullParamChecker)
    return true;
}

static bool has_same_signature(const struct message *first, const struct message *second)
{
    const struct basic_type *first_type = buffer_get_uniform_type(&first->buffer);
    const struct basic_type *second_type = buffer_get_uniform_type(&second->buffer);

    if (first->size != second->size)
        return first->size < 0 || second->size < 0;
    if (!is_message_readable(first) || !is_message_readable(second))
        return true;
    return first_type && second_type
               ? first_type->name == second_type->name || !*first_type->name || !*second_type->name
               : first_type == second_type;
}

static bool has_same_arguments(const struct alignment *alignment)
{
    const struct aligned_run *first = &alignment->runs[0], *second = &alignment->runs[1];

    if (!(first->call.traits & COLLECTIVE) && first->call.kind != KIND_ONE_SIDED)
        return true;
    uint32_t first_reduction = analysis_get_arguments(first->analysis, first->call.id).reduction;
    uint32_t second_reduction = analysis_get_arguments(second->analysis, second->call.id).reduction;

    return (alignment->compares_results || first->call.root == second->call.root) &&
           (!first_reduction || !second_reduction ||
            MIN(first_reduction, REDUCTION_USER) == MIN(second_reduction, REDUCTION_USER));
}

static bool do_calls_correspond(struct alignment *alignment)
{
    struct aligned_run *first = &alignment->runs[0], *second = &alignment->runs[1];
    uint32_t count = MIN(first->messages.count, second->messages.count);

    alignment->message_index = 0;
    if (!first->call.id.number || !second->call.id.number ||
        strcmp(first->call.function, second->call.function) != 0 || !has_same_arguments(alignment))
        return false;
    for (; alignment->message_index < count; alignment->message_index++) {
        struct message *left = &first->messages.items[alignment->message_index];
        struct message *right = &second->messages.items[alignment->message_index];

        if (alignment->compares_results &&
            (left->size < 0 || right->size < 0 || !has_same_signature(left, right))) {
            left->size = right->size = 0;
            alignment->skipped_count++;
        }
        if (left->peer != right->peer || left->tag != right->tag ||
            !has_same_signature(left, right))
            return false;
    }
    return first->messages.count == second->messages.count;
}

static bool can_reorder(const struct call *call)
{
    return call->id.number && (call->kind == KIND_SEND || call->nonblocking);
}

/* Makes a deferred call the second run's current one, and returns whether it corresponds. */
static bool select_deferred_call(struct alignment *alignment, uint32_t index)
{
    struct aligned_run *run = &alignment->runs[1];

    run->call = analysis_get_call(
        run->analysis, (struct call_id){alignment->rank, alignment->deferred_calls.items[index]});
    run->messages.count = 0;
    list_call_messages(run->analysis, &run->call, DIRECTION_SEND, &run->messages);
    return do_calls_correspond(alignment);
}

static bool take_deferred_call(struct alignment *alignment)
{
    uint32_t *calls = alignment->deferred_calls.items;

    for (uint32_t i = 0; i < alignment->deferred_calls.count; i++) {
        if (select_deferred_call(alignment, i)) {
            memmove(calls + i, calls + i + 1,
                    (--alignment->deferred_calls.count - i) * sizeof *calls);
            return true;
        }
    }
    return false;
}

/* Moves the second run to the counterpart of the first's call. Returns false at a mismatch. */
static bool find_counterpart(struct alignment *alignment)
{
    struct aligned_run *first = &alignment->runs[0], *second = &alignment->runs[1];

    if (take_deferred_call(alignment))
        return true;
    while (!alignment->deferred_calls.count || can_reorder(&first->call)) {
        advance_run(alignment, second);
        pair_receives(alignment, &first->completed, &second->completed, true);
        bool is_at_end = !first->call.id.number && !second->call.id.number;

        if (!pair_receives(alignment, &first->started, &second->started, false) ||
            (is_at_end && !alignment->first_order.calls[0] &&
             (get_queue_head(&first->started) || get_queue_head(&second->started)))) {
            select_unpaired_receives(alignment);
            return false;
        }
        if (is_at_end || do_calls_correspond(alignment))
            return true;
        if (!alignment->first_order.calls[0] || !can_reorder(&second->call) ||
            ++alignment->reordered_count > MAX_REORDERED_CALLS)
            break;
        *array_append(alignment->deferred_calls) = second->call.id.number;
    }
    if (alignment->deferred_calls.count)
        select_deferred_call(alignment, 0);
    return false;
}

bool alignment_advance(struct alignment *alignment)
{
    struct aligned_run *first = &alignment->runs[0];

    if (first->call.id.number > alignment->recent_order.completed_by)
        alignment->recent_order = (struct order_difference){0};
    do {
        advance_run(alignment, first);
        alignment->is_mismatch = !find_counterpart(alignment);
    } while (!alignment->is_mismatch && first->call.id.number && !first->messages.count);
    return !alignment->is_mismatch && first->call.id.number;
}

void alignment_clear(struct alignment *alignment)
{
    array_free(alignment->deferred_calls);
    for (struct aligned_run *run = alignment->runs; run < alignment->runs + RUN_COUNT; run++) {
        array_free(run->messages);
        array_free(run->started.entries);
        array_free(run->completed.entries);
    }
}
