/* Maps an address to a packed offset with one type map, and back to an address with the other. */
#include "analysis/flows.h"

#include "analysis/blocks.h"
#include "analysis/collectives.h"
#include "analysis/index.h"

struct query {
    struct analysis *analysis;
    uint64_t address;
    size_t size;
    struct flow *flow;
    int64_t offset; /* packed, of flow->address */
};

static int64_t get_buffer_offset(const struct buffer *buffer, uint64_t address)
{
    return (int64_t)(address - buffer->address - buffer->offset);
}

/* Whether the first `size` data bytes of `buffer` may include part of the range. */
static bool match_buffer(struct query *query, const struct buffer *buffer, int64_t size)
{
    struct flow *flow = query->flow;
    struct element element;
    uint64_t low, high, end = query->address + query->size;

    if (!buffer_get_bounds(buffer, &low, &high) || end <= low || query->address >= high)
        return false;
    if (!buffer_has_type_map(buffer)) {
        flow->kind = FLOW_UNKNOWN_LAYOUT;
        flow->buffer_offset = get_buffer_offset(buffer, query->address);
        query->offset = -1;
        return true;
    }
    for (uint64_t address = MAX(query->address, low); address < MIN(end, high); address++) {
        if (!buffer_find_address(buffer, address, &element) || element.offset >= size)
            continue;
        flow->address = address;
        flow->size = MIN(end - address, (uint64_t)MIN(element.run_size, size - element.offset));
        flow->buffer_offset = get_buffer_offset(buffer, address);
        flow->type = element.type;
        query->offset = element.offset;
        return true;
    }
    return false;
}

/* `block` has the sender's data, or is NULL if it is unknown. It is a part of `whole`. */
static struct flow_source *add_source(struct query *query, struct call_id call,
                                      const struct buffer *block, const struct buffer *whole)
{
    struct flow *flow = query->flow;
    struct flow_source *source = array_append(flow->sources);
    struct element element;

    *source = (struct flow_source){call, .ready_call = call.number};
    if (block && buffer_find_offset(block, query->offset, &element)) {
        source->address = element.address;
        source->buffer_offset = get_buffer_offset(whole, element.address);
        flow->size = MIN(flow->size, (uint64_t)element.run_size);
    } else if (flow->kind != FLOW_REDUCTION) {
        flow->kind = FLOW_UNKNOWN_LAYOUT;
    }
    return source;
}

static bool match_message(struct query *query, const struct transfer *receive)
{
    bool is_paired = receive->pairing == PAIRING_EXACT;

    if (receive->cancelled || receive->peer == PEER_NULL ||
        (receive->pairing == PAIRING_NONE && !receive->completed_by) ||
        !match_buffer(query, &receive->buffer, receive->bytes))
        return false;
    if (!is_paired) {
        query->flow->kind = receive->pairing == PAIRING_AMBIGUOUS ? FLOW_AMBIGUOUS_SENDER
                                                                  : FLOW_SENDER_NOT_RECORDED;
        return true;
    }
    struct transfer send =
        analysis_get_transfer(query->analysis, receive->match, receive->match_index);
    const struct journal *sender = find_journal(query->analysis, send.call.rank);
    uint32_t ready_call = int_map_get(sender->last_ready_calls,
                                      sender->calls.items[send.call.number].first + send.index);

    if (query->offset >= 0 && query->offset >= send.bytes)
        return false;
    add_source(query, send.call, &send.buffer, &send.buffer)->ready_call =
        ready_call ? ready_call : send.call.number;
    return true;
}

/* One rank's call of a collective. The two calls differ for a persistent one. */
struct collective_call {
    struct call_id defined;
    uint32_t started, transfer;
};

/* Adds the data that `rank` sends to block `index` of `receiver`. Returns false if not recorded. */
static bool add_contribution(struct query *query, struct collective_call receiver, uint32_t index,
                             int rank)
{
    struct analysis *analysis = query->analysis;
    const struct journal *journal = find_journal(analysis, receiver.defined.rank);
    struct call_id defined = {rank, 0}, started = {rank, 0};

    if (rank >= 0) {
        defined.number = find_collective_call(analysis, journal, receiver.defined.number, 0, rank);
        started.number =
            find_collective_call(analysis, journal, receiver.started, receiver.transfer, rank);
    }
    if (!started.number) {
        add_source(query, started, NULL, NULL);
        return false;
    }
    struct call call = analysis_get_call(analysis, defined);
    struct buffer_blocks sent = get_collective_blocks(analysis, defined, DIRECTION_SEND);
    uint32_t sent_index = find_sent_block_index(analysis, receiver.defined, index, defined);

    add_source(query, started,
               sent_index < sent.list.count ? &sent.list.items[sent_index].buffer : NULL,
               call.send.in_place ? &call.receive : &call.send);
    array_free(sent.list);
    return true;
}

static void add_reduction_sources(struct query *query, struct collective_call receiver)
{
    rank_set ranks = find_contributing_ranks(query->analysis, receiver.defined);

    query->flow->kind = FLOW_REDUCTION;
    query->flow->reduction = analysis_get_arguments(query->analysis, receiver.defined).reduction;
    if (query->offset >= 0)
        query->offset += get_reduction_offset(query->analysis, receiver.defined);
    ARRAY_FOREACH (rank, ranks)
        add_contribution(query, receiver, 0, *rank);
    array_free(ranks);
}

static bool match_file_read(struct query *query, const struct call *call)
{
    if (!match_buffer(query, &call->receive, INT64_MAX))
        return false;
    /* The file may have ended first. */
    query->flow->kind = FLOW_FILE_READ;
    query->flow->is_certain = false;
    return true;
}

static bool match_collective(struct query *query, struct collective_call receiver)
{
    struct call call = analysis_get_call(query->analysis, receiver.defined);
    struct flow *flow = query->flow;

    if (describe_collective(&call).operation == OPERATION_OTHER)
        return match_file_read(query, &call);
    struct buffer_blocks blocks =
        get_collective_blocks(query->analysis, receiver.defined, DIRECTION_RECEIVE);
    bool is_matched = false;

    if (!blocks.is_known && query->address >= call.receive.address) {
        flow->kind = FLOW_UNKNOWN_LAYOUT;
        flow->is_certain = false;
        is_matched = true;
    }
    for (uint32_t i = 0; i < blocks.list.count && !is_matched; i++) {
        const struct buffer_block *block = &blocks.list.items[i];

        /* With MPI_IN_PLACE, the rank's own block is not written. */
        if (block->peer == PEER_NULL || (block->peer == call.id.rank && call.send.in_place) ||
            !match_buffer(query, &block->buffer, INT64_MAX))
            continue;
        is_matched = true;
        flow->buffer_offset = get_buffer_offset(&call.receive, flow->address);
        if (block->peer == PEER_ANY)
            add_reduction_sources(query, receiver);
        else if (!add_contribution(query, receiver, i, block->peer))
            flow->kind = FLOW_SENDER_NOT_RECORDED;
    }
    array_free(blocks.list);
    return is_matched;
}

static bool match_window_read(struct query *query, const struct call *call)
{
    if (call->root == PEER_NULL || !match_buffer(query, &call->receive, INT64_MAX))
        return false;
    struct window_access access = get_window_access(query->analysis, call->id);

    if (query->flow->kind == FLOW_COPY)
        query->flow->kind = FLOW_WINDOW_READ;
    query->flow->completed_by = access.local_completion;
    if (access.is_located && query->offset >= buffer_get_size(&access.buffer))
        return false;
    add_source(query, (struct call_id){access.target, 0}, access.is_located ? &access.buffer : NULL,
               &access.buffer);
    if (!analysis_get_call_count(query->analysis, access.target))
        query->flow->kind = FLOW_SENDER_NOT_RECORDED;
    return true;
}

static struct flow start_flow(const struct query *query, struct call_id id, uint32_t completed_by)
{
    return (struct flow){FLOW_COPY, id, completed_by, true, query->address, .size = query->size};
}

bool find_flow(struct analysis *analysis, struct call_id id, uint64_t address, size_t size,
               struct flow *flow)
{
    const struct journal *journal = find_journal(analysis, id.rank);
    const struct site_record *site = get_call_site(journal, id.number)->record;
    uint32_t first = journal->calls.items[id.number].first,
             end = get_transfers_end(journal, id.number);
    struct query query = {analysis, address, size, flow, 0};

    if (site->kind != KIND_START &&
        (site->kind == KIND_PREPARE || !find_transfer_record(journal, id.number, RECORD_RECEIVE)))
        return false;
    for (uint32_t number = first; number < end; number++) {
        struct transfer transfer = analysis_get_transfer(analysis, id, number - first);
        struct collective_call collective = {analysis_get_defining_call(analysis, &transfer),
                                             id.number, number};

        *flow = start_flow(&query, id, transfer.completed_by);
        if (transfer.direction == DIRECTION_COLLECTIVE
                ? match_collective(&query, collective)
                : transfer.direction == DIRECTION_RECEIVE && match_message(&query, &transfer))
            return true;
    }
    if (first < end)
        return false;
    struct call call = analysis_get_call(analysis, id);

    if (call.error)
        return false;
    *flow = start_flow(&query, id,
                       call.nonblocking ? int_map_get(journal->request_completions, id.number)
                       : call.returned  ? id.number
                                        : 0);
    if (call.kind == KIND_ONE_SIDED)
        return match_window_read(&query, &call);
    return match_collective(&query, (struct collective_call){id, id.number, 0});
}

static bool match_window_write(struct query *query, const struct window_access *access)
{
    struct flow *flow = query->flow;

    *flow = start_flow(query, access->call, access->remote_completion);
    /* Version 1 has no targets, so any write to the rank may be the one. */
    flow->is_certain = access->is_located && !access->is_conditional;
    if (access->is_located && !match_buffer(query, &access->buffer, INT64_MAX))
        return false;
    struct call call = analysis_get_call(query->analysis, access->call);

    if (access->is_located && query->offset >= buffer_get_size(&call.send))
        return false;
    flow->reduction = access->reduction;
    if (access->reduction && access->reduction != REDUCTION_REPLACE)
        flow->kind = FLOW_REDUCTION;
    add_source(query, access->call, access->is_located ? &call.send : NULL, &call.send);
    return true;
}

struct write_search {
    int rank;
    uint32_t since, returned, begun;
    window_writes writes;
};

/* Whether `later` is certain to have overwritten `earlier` by the time that call `returned` did. */
static bool is_superseded(const struct window_write *earlier, const struct window_write *later,
                          uint32_t returned)
{
    const struct flow *a = &earlier->flow, *b = &later->flow;

    if (earlier == later || !b->is_certain || later->interval.last > returned ||
        b->address > a->address || b->address + b->size < a->address + a->size)
        return false;
    if (earlier->interval.last <= later->interval.first)
        return true;
    /* By default, MPI orders the accumulations of one origin. */
    return a->call.rank == b->call.rank && a->call.number < b->call.number &&
           ((a->reduction && b->reduction) ||
            (a->completed_by && a->completed_by < b->call.number &&
             earlier->interval.last <= later->interval.last));
}

static void add_origin_writes(struct write_search *search, struct query query, uint32_t window,
                              int origin)
{
    const struct context *view = find_context_view(query.analysis, window, origin);
    struct access_order *order = NULL;
    uint32_t first = search->writes.count;

    for (uint32_t i = view->accesses.count; i > 0; i--) {
        struct window_access access = get_window_access(
            query.analysis, (struct call_id){origin, view->accesses.items[i - 1]});
        struct window_write write = {0};

        query.flow = &write.flow;
        if (!access.writes || access.target != search->rank || !match_window_write(&query, &access))
            continue;
        if (!order)
            order = access_order_new(query.analysis, window, origin, search->rank);
        write.interval = access_order_get_interval(order, &access);
        if (write.interval.first > search->begun || write.interval.last <= search->since ||
            (search->writes.count > first &&
             is_superseded(&write, &search->writes.items[search->writes.count - 1],
                           search->returned)))
            array_free(write.flow.sources);
        else
            *array_append(search->writes) = write;
    }
    if (order)
        access_order_free(order);
}

/* Removes what the write with the latest start has overwritten. */
static void remove_superseded_writes(window_writes *writes, uint32_t returned)
{
    struct window_write latest = {0};
    uint32_t kept = 0;

    ARRAY_FOREACH (write, *writes)
        if (write->flow.is_certain && write->interval.last <= returned &&
            write->interval.first > latest.interval.first)
            latest = *write;
    ARRAY_FOREACH (write, *writes) {
        if (write->flow.sources.items != latest.flow.sources.items &&
            is_superseded(write, &latest, returned))
            array_free(write->flow.sources);
        else
            writes->items[kept++] = *write;
    }
    writes->count = kept;
}

window_writes find_window_writes(struct analysis *analysis, int rank, uint64_t address, size_t size,
                                 uint32_t since, uint32_t returned, uint32_t begun)
{
    const struct journal *journal = find_journal(analysis, rank);
    struct write_search search = {rank, since, returned, begun, .writes = {0}};

    for (uint32_t i = 1; journal && i < journal->contexts.count; i++) {
        const struct context *context = &journal->contexts.items[i];
        const struct window_record *window = context->window;

        if (context->record.origin != ORIGIN_WINDOW || context->created_by > begun ||
            (context->freed_by && context->freed_by <= since) ||
            (window && window->size >= 0 &&
             (address + size <= window->base || address >= window->base + window->size)))
            continue;
        ARRAY_FOREACH (member, analysis->contexts.items[context->shared])
            add_origin_writes(&search, (struct query){analysis, address, .size = size},
                              context->shared, (int)member->key);
    }
    remove_superseded_writes(&search.writes, returned);
    return search.writes;
}

void window_writes_clear(window_writes *writes)
{
    ARRAY_FOREACH (write, *writes)
        array_free(write->flow.sources);
    array_free(*writes);
}
