/* Collects a call's buffers from its transfers, its collective blocks, or its own arguments. */
#include "analysis/messages.h"

#include "analysis/blocks.h"
#include "analysis/collectives.h"
#include "analysis/one_sided.h"
#include "analysis/transfers.h"

struct message_query {
    struct analysis *analysis;
    enum direction direction;
    struct call_moment moment;
    message_list *messages;
};

static void add_message(const struct message_query *query, int peer, int tag,
                        const struct buffer *buffer, int64_t size)
{
    if (peer != PEER_NULL)
        *array_append(*query->messages) =
            (struct message){query->direction, peer, tag, *buffer, size, query->moment};
}

/* For a collective, a one-sided call or a file access. `call` has the buffers. */
static void add_call_buffers(const struct message_query *query, const struct call *call)
{
    if (describe_collective(call).operation == OPERATION_OTHER) {
        const struct buffer *buffer =
            query->direction == DIRECTION_SEND ? &call->send : &call->receive;
        bool is_one_sided = call->kind == KIND_ONE_SIDED;

        /* MPI_NO_OP ignores the origin's buffer, which may be NULL. */
        if (buffer_get_size(buffer) &&
            !(is_one_sided && query->direction == DIRECTION_SEND &&
              analysis_get_arguments(query->analysis, call->id).reduction == REDUCTION_NO_OP))
            add_message(query, is_one_sided ? call->root : PEER_NONE, TAG_ANY, buffer,
                        buffer_get_size(buffer));
        return;
    }
    struct buffer_blocks blocks =
        get_collective_blocks(query->analysis, call->id, query->direction);

    if (!blocks.is_known)
        add_message(query, PEER_ANY, TAG_ANY, &(struct buffer){0}, -1);
    ARRAY_FOREACH (block, blocks.list)
        if (buffer_get_size(&block->buffer))
            add_message(query, block->peer, TAG_ANY, &block->buffer,
                        buffer_get_size(&block->buffer));
    array_free(blocks.list);
}

static struct call get_defining_call(struct analysis *analysis, const struct transfer *transfer)
{
    return analysis_get_call(analysis, analysis_get_defining_call(analysis, transfer));
}

static bool is_partitioned(struct analysis *analysis, const struct transfer *transfer)
{
    return analysis_get_defining_call(analysis, transfer).number != transfer->call.number &&
           get_defining_call(analysis, transfer).traits & PARTITIONED;
}

static void add_transfer(struct message_query query, const struct call *call, uint32_t index)
{
    struct transfer transfer = get_transfer_at(query.analysis, call, index);
    bool is_send = query.direction == DIRECTION_SEND;

    if (transfer.direction != query.direction && transfer.direction != DIRECTION_COLLECTIVE)
        return;
    query.moment.is_return = !is_send || is_partitioned(query.analysis, &transfer);
    if (query.moment.is_return ? transfer.completed_by != call->id.number || transfer.cancelled
                               : index >= call->transfers)
        return;
    if (transfer.direction != DIRECTION_COLLECTIVE) {
        add_message(&query, transfer.peer, transfer.tag, &transfer.buffer,
                    MIN(transfer.bytes, buffer_get_size(&transfer.buffer)));
        return;
    }
    struct call defining = get_defining_call(query.analysis, &transfer);

    if (defining.kind != KIND_ONE_SIDED)
        add_call_buffers(&query, &defining);
}

void list_call_messages(struct analysis *analysis, const struct call *call,
                        enum direction direction, message_list *messages)
{
    bool is_send = direction == DIRECTION_SEND;
    struct message_query query = {analysis, direction, {call->id.number, !is_send}, messages};

    if (call->error || (!is_send && !call->returned) || call->kind == KIND_PREPARE)
        return;
    if (call->kind == KIND_ONE_SIDED) {
        if (!is_send)
            query.moment.call = get_window_access(analysis, call->id).local_completion;
        if (query.moment.call)
            add_call_buffers(&query, call);
    } else if (count_transfers(call)) {
        for (uint32_t i = 0; i < count_transfers(call); i++)
            add_transfer(query, call, i);
    } else if ((call->kind == KIND_COLLECTIVE || call->kind == KIND_LOCAL) &&
               (is_send || !(call->nonblocking || g_str_has_suffix(call->function, "_begin")))) {
        add_call_buffers(&query, call);
    }
}
