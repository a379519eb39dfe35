/* Applies MPI's definition of each collective to the arguments in the journal. */
#include "analysis/blocks.h"

#include "analysis/collectives.h"
#include "analysis/datatypes.h"
#include "analysis/index.h"
#include "common/varint.h"

/* One rank's call of a collective. */
struct participant {
    const struct journal *journal;
    const struct context *context;
    struct call call;
    struct collective collective;
    bool has_neighbors;
};

static struct participant get_participant(struct analysis *analysis, struct call_id id)
{
    const struct journal *journal = find_journal(analysis, id.rank);
    struct call call = analysis_get_call(analysis, id);

    /* Version 1 has no NEIGHBORS trait. */
    return (struct participant){journal, get_call_context(journal, id.number), call,
                                describe_collective(&call), strstr(call.function, "eighbor_")};
}

static int count_peers(const struct participant *self, bool receives)
{
    const struct topology_record *topology = self->context->topology;

    if (self->has_neighbors)
        return receives ? topology->source_count : topology->destination_count;
    return self->context->remote->size;
}

static int get_peer(const struct participant *self, bool receives, int index)
{
    const struct topology_record *topology = self->context->topology;

    if (self->has_neighbors)
        index = topology->ranks[(receives ? 0 : topology->source_count) + index];
    return translate_peer(self->context, index);
}

/* Appends `count` blocks, from the call's arrays or else consecutive. Their peers are not set. */
static bool add_array_blocks(struct buffer_blocks *blocks, const struct participant *self,
                             bool receives, int count)
{
    const struct journal *journal = self->journal;
    struct buffer whole = receives ? self->call.receive : self->call.send;
    uint32_t id = get_call_value(journal, self->call.id.number,
                                 receives ? VALUE_RECEIVE_LAYOUT : VALUE_SEND_LAYOUT);

    if (!id || id >= journal->layouts.count) {
        for (int i = 0; whole.count >= 0 && i < count; i++) {
            *array_append(blocks->list) = (struct buffer_block){PEER_ANY, whole};
            whole.address += (uint64_t)whole.count * whole.extent;
        }
        return whole.count >= 0;
    }
    uint32_t offset = journal->layouts.items[id];
    const struct layout_record *layout = (const void *)&journal->words[offset + 1];
    struct varint_reader reader = {(const void *)(layout + 1),
                                   (const void *)&journal->words[get_next_offset(journal, offset)],
                                   false};
    uint64_t displacement = 0;

    for (int i = 0; i < count; i++) {
        struct buffer buffer = whole;

        buffer.count = varint_decode(&reader);
        displacement += varint_decode(&reader);
        uint64_t type = varint_decode(&reader);
        if (reader.is_truncated || type >= journal->datatypes.count)
            return false;
        if (layout->has_datatypes)
            buffer = make_buffer(journal, whole.address + displacement, buffer.count, type);
        else
            buffer.address += displacement * whole.extent;
        *array_append(blocks->list) = (struct buffer_block){PEER_ANY, buffer};
        displacement += buffer.count;
    }
    return true;
}

static bool is_scattered_reduction(const struct participant *self)
{
    return self->collective.layout & LAYOUT_REDUCED &&
           self->collective.layout & LAYOUT_BLOCK_PER_RECEIVER;
}

/* The number of elements that the first `rank_count` ranks of a scattered reduction get, or -1. */
static int64_t sum_scattered_counts(const struct participant *self, int rank_count)
{
    struct buffer_blocks parts = {0};
    uint64_t sum = 0;
    bool is_known = add_array_blocks(&parts, self, true, rank_count);

    ARRAY_FOREACH (part, parts.list)
        sum += part->buffer.count;
    array_free(parts.list);
    return is_known ? (int64_t)sum : -1;
}

static bool add_reduction_block(struct buffer_blocks *blocks, const struct participant *self,
                                bool receives)
{
    const struct call *call = &self->call;
    struct buffer buffer = receives || call->send.in_place ? call->receive : call->send;
    int own_index = self->context->record.rank;

    if (is_scattered_reduction(self)) {
        int64_t end =
            sum_scattered_counts(self, receives ? own_index + 1 : self->context->local->size);

        if (end < 0)
            return false;
        buffer.count = receives ? end - sum_scattered_counts(self, own_index) : end;
    }
    if (!receives || self->collective.operation != OPERATION_EXSCAN || own_index)
        *array_append(blocks->list) = (struct buffer_block){
            !receives && self->collective.to_root ? call->root : PEER_ANY, buffer};
    return true;
}

/* In a rooted collective, the shim records only the buffers that are significant on this rank. */
static bool has_buffer(const struct participant *self, bool receives)
{
    const struct transfer_record *record = find_transfer_record(
        self->journal, self->call.id.number, receives ? RECORD_RECEIVE : RECORD_SEND);

    if (!record || (receives && record->address == ADDRESS_IN_PLACE))
        return false;
    if (receives || (!self->collective.from_root && !self->collective.to_root))
        return true;
    return (int)record->head.value != PEER_NULL;
}

static bool add_blocks(struct buffer_blocks *blocks, const struct participant *self, bool receives)
{
    const struct call *call = &self->call;
    unsigned layout = self->collective.layout;

    if (layout & LAYOUT_REDUCED)
        return add_reduction_block(blocks, self, receives);
    if (layout & (receives ? LAYOUT_BLOCK_PER_SENDER : LAYOUT_BLOCK_PER_RECEIVER)) {
        if (!add_array_blocks(blocks, self, receives || call->send.in_place,
                              count_peers(self, receives)))
            return false;
        for (uint32_t i = 0; i < blocks->list.count; i++)
            blocks->list.items[i].peer = get_peer(self, receives, (int)i);
        return true;
    }
    struct buffer_block block = {(receives || self->collective.to_root) ? call->root : PEER_ANY,
                                 receives ? call->receive : call->send};
    if (!receives && call->send.in_place) {
        if (!add_array_blocks(blocks, self, true, self->context->record.rank + 1))
            return false;
        block.buffer = blocks->list.items[blocks->list.count - 1].buffer;
        blocks->list.count = 0;
    }
    *array_append(blocks->list) = block;
    return true;
}

static struct buffer_blocks get_blocks(const struct participant *self, bool receives)
{
    struct buffer_blocks blocks = {.is_known = true};

    if (self->collective.operation == OPERATION_OTHER || !has_buffer(self, receives))
        return blocks;
    blocks.is_known = self->context->local && (!self->has_neighbors || self->context->topology) &&
                      add_blocks(&blocks, self, receives);
    if (!blocks.is_known)
        blocks.list.count = 0;
    ARRAY_FOREACH (block, blocks.list)
        block->buffer.in_place = !receives && self->call.send.in_place;
    return blocks;
}

struct buffer_blocks get_collective_blocks(struct analysis *analysis, struct call_id id,
                                           enum direction direction)
{
    struct participant self = get_participant(analysis, id);

    return get_blocks(&self, direction != DIRECTION_SEND);
}

int find_sent_block_index(struct analysis *analysis, struct call_id receiver, uint32_t index,
                          struct call_id sender)
{
    struct participant source = get_participant(analysis, sender);
    const struct topology_record *topology = source.context->topology;
    int edge_count = 0, found = -1;
    bool is_one_dimension = true;

    if (!(source.collective.layout & LAYOUT_BLOCK_PER_RECEIVER) || is_scattered_reduction(&source))
        return 0;
    if (!source.has_neighbors)
        return get_call_context(find_journal(analysis, receiver.rank), receiver.number)
            ->record.rank;
    for (int i = 0; topology && i < topology->destination_count; i++) {
        if (get_peer(&source, false, i) == receiver.rank) {
            edge_count++;
            found = i;
            is_one_dimension &= (uint32_t)i / 2 == index / 2;
        }
    }
    /* In a periodic dimension of size 1 or 2, what is sent upwards is received from below. */
    if (edge_count > 1)
        return topology->is_cartesian && is_one_dimension ? (int)(index ^ 1) : -1;
    return found;
}

int64_t get_reduction_offset(struct analysis *analysis, struct call_id id)
{
    struct participant self = get_participant(analysis, id);

    if (!is_scattered_reduction(&self))
        return 0;
    return (int64_t)((uint64_t)sum_scattered_counts(&self, self.context->record.rank) *
                     self.call.receive.type_size);
}

rank_set find_contributing_ranks(struct analysis *analysis, struct call_id id)
{
    struct participant self = get_participant(analysis, id);
    struct buffer_blocks blocks = get_blocks(&self, true);
    enum collective_operation operation = self.collective.operation;
    rank_set ranks = {0};

    ARRAY_FOREACH (block, blocks.list) {
        if (!buffer_get_size(&block->buffer) || block->peer == PEER_NULL)
            continue;
        if (block->peer != PEER_ANY) {
            *array_append(ranks) = block->peer;
            continue;
        }
        int count = operation == OPERATION_SCAN || operation == OPERATION_EXSCAN
                        ? self.context->record.rank + (operation == OPERATION_SCAN)
                        : self.context->remote->size;
        for (int i = 0; i < count; i++)
            *array_append(ranks) = translate_peer(self.context, i);
    }
    array_free(blocks.list);
    return ranks;
}
