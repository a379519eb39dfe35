/* Alternates between the journals, for messages, and watchpoints, for the program's own stores. */
#include "replay/origin.h"

#include "replay/checkpoints.h"
#include "replay/origin_search.h"

/* Each one-sided write that may be the last costs a replay of its origin, to compare its value. */
enum { MAX_COMPARED_WRITES = 8, MAX_WRITES = 100000 };
enum { FIRST_CHECKPOINT_DISTANCE = 256, CHECKPOINT_RATIO = 16 }; /* in MPI calls */

/* The last write to a range, as far as the rank's own stores and operations show. */
struct local_write {
    struct flow delivery; /* call number 0 if it is none */
    struct last_store store;
    uint32_t last_call;  /* that had begun by then */
    bool is_inside_call; /* a store during `last_call` */
};

static void set_current_process(struct origin_search *search, struct replay_process *process)
{
    if (search->current != process && search->current != search->start)
        replay_release(search->current);
    search->current = process;
}

static void add_step(struct origin_search *search, struct origin_step step)
{
    pass_store(search);
    g_array_append_val(search->origin->steps, step);
}

/* Returns a new replay at the send of `flow`, and sets whether its buffer has the current value. */
static struct replay_process *start_sender(struct origin_search *search, const struct flow *flow,
                                           bool *is_equal, GError **error)
{
    const struct flow_source *source = flow->sources.items;
    struct replay_process *sender = start_search_at_call(
        search->start->engine, (struct call_id){source->call.rank, source->ready_call}, error);
    uint8_t received[MAX_WATCH_SIZE], sent[MAX_WATCH_SIZE];

    *is_equal = sender &&
                replay_read_memory(search->current, flow->address, received, flow->size) &&
                replay_read_memory(sender, source->address, sent, flow->size) &&
                memcmp(received, sent, flow->size) == 0;
    return sender;
}

static void move_to_source(struct origin_search *search, const struct flow *flow,
                           struct replay_process *process)
{
    set_current_process(search, process);
    move_to_location(search,
                     (struct value_location){NO_REGISTER, flow->sources.items->address, flow->size},
                     flow->address - search->query.location.address);
}

static bool follow_send(struct origin_search *search, const struct flow *flow, GError **error)
{
    const struct flow_source *source = flow->sources.items;
    bool is_equal;

    add_step(search,
             (struct origin_step){source->call, STEP_SENT, true, .offset = source->buffer_offset});
    struct replay_process *sender = start_sender(search, flow, &is_equal, error);
    if (!sender)
        return false;
    if (!is_equal)
        search->origin->stop_reason = ORIGIN_SEND_BUFFER_DIFFERS;
    move_to_source(search, flow, sender);
    return true;
}

static bool follow_window_read(struct origin_search *search, const struct flow *flow,
                               GError **error)
{
    struct replay_process *target;
    uint8_t value[MAX_WATCH_SIZE];

    if (!replay_read_memory(search->current, flow->address, value, flow->size))
        return replay_set_error(search->current, error, "cannot read that memory");
    if (!find_window_read(search->analysis, search->start->engine, flow, value, &target, error))
        return false;
    if (target)
        move_to_source(search, flow, target);
    else
        search->origin->stop_reason = ORIGIN_AMBIGUOUS_READ;
    return true;
}

static bool follow_reduction(struct origin_search *search, const struct flow *flow, GError **error)
{
    struct origin_query *query = &search->query;
    struct origin_step step = {flow->call, .kind = STEP_REDUCED};
    struct value result;

    read_value(search->current, (struct value_location){NO_REGISTER, flow->address, flow->size},
               &result);
    bool succeeded = read_contributions(search->start->engine, flow, &result,
                                        query->has_chosen_rank ? query->chosen_rank : PEER_NONE,
                                        query->is_non_finite, &step.inputs, error);

    query->has_chosen_rank = false;
    if (query->is_non_finite && step.inputs.selection == SELECTED_EXTREME)
        step.inputs.selection = SELECTED_NONE; /* the reduction itself overflowed */
    add_step(search, step);
    if (!succeeded || step.inputs.selection == SELECTED_NONE) {
        search->origin->stop_reason = ORIGIN_REDUCTION;
        return succeeded;
    }
    const struct flow_source *source = &flow->sources.items[step.inputs.selected];
    struct replay_process *sender = start_search_at_call(
        search->start->engine, (struct call_id){source->call.rank, source->ready_call}, error);

    if (!sender)
        return false;
    add_step(search,
             (struct origin_step){source->call, STEP_SENT, true, .offset = source->buffer_offset});
    set_current_process(search, sender);
    search->value = step.inputs.list.items[step.inputs.selected].value;
    search->part_offset = 0;
    query->location = (struct value_location){NO_REGISTER, source->address, search->value.size};
    return true;
}

static bool follow_delivery(struct origin_search *search, const struct flow *flow, GError **error)
{
    static const enum origin_stop_reason stop_reasons[] = {
        [FLOW_REDUCTION] = ORIGIN_REDUCTION,
        [FLOW_FILE_READ] = ORIGIN_FILE_READ,
        [FLOW_AMBIGUOUS_SENDER] = ORIGIN_AMBIGUOUS_SENDER,
        [FLOW_SENDER_NOT_RECORDED] = ORIGIN_SENDER_NOT_RECORDED,
        [FLOW_UNKNOWN_LAYOUT] = ORIGIN_UNKNOWN_LAYOUT,
    };
    /* Without the receiver's type map, the range may be in a gap. */
    bool is_located = flow->type;

    add_step(search,
             (struct origin_step){flow->call, is_located ? STEP_RECEIVED : STEP_POSSIBLY_RECEIVED,
                                  is_located, .offset = flow->buffer_offset});
    if (flow->kind == FLOW_COPY)
        return follow_send(search, flow, error);
    if (flow->kind == FLOW_REDUCTION && is_located)
        return follow_reduction(search, flow, error);
    if (flow->kind == FLOW_WINDOW_READ)
        return follow_window_read(search, flow, error);
    if (flow->kind == FLOW_UNKNOWN_LAYOUT && is_located && flow->sources.items->call.number)
        add_step(search, (struct origin_step){flow->sources.items->call, .kind = STEP_SENT});
    search->origin->stop_reason = stop_reasons[flow->kind];
    return true;
}

static bool find_local_write(struct origin_search *search, struct local_write *write,
                             GError **error)
{
    struct replay_process *process = search->current;
    struct memory_range range = {search->query.location.address, search->query.location.size};

    *write = (struct local_write){.delivery = find_last_delivery(search->analysis, process, range)};
    write->last_call = write->delivery.completed_by;
    if (!find_last_store(process, range, get_return_marker(process, write->last_call),
                         search->is_load_repeated, &write->store, error))
        return false;
    if (write->store.kind == STORE_NONE)
        return true;
    uint32_t since = write->delivery.call.number;

    array_free(write->delivery.sources);
    write->delivery = (struct flow){0};
    write->last_call = read_last_call(process);
    write->is_inside_call =
        !is_marker_reached(process, get_return_marker(process, write->last_call));
    if (write->is_inside_call)
        write->delivery = find_active_delivery(
            search->analysis, (struct call_id){replay_get_rank(process), write->last_call}, since,
            range);
    return true;
}

/*
 * Stores in `candidates` the one-sided writes that may be later than `local`. Returns whether one
 * of them must be, rather than having possibly written the same value again.
 */
static bool select_window_writes(const window_writes *writes, const struct local_write *local,
                                 uint32_t returned, GPtrArray *candidates)
{
    bool is_unexplained = local->is_inside_call && !local->delivery.call.number, is_later = false;

    ARRAY_FOREACH (write, *writes) {
        bool is_complete = write->flow.is_certain && write->interval.last <= returned;
        bool is_after = is_complete && write->interval.first > local->last_call;

        if (is_after || (is_unexplained && write->interval.first <= local->last_call) ||
            (is_complete && write->flow.kind == FLOW_COPY))
            g_ptr_array_add(candidates, (void *)&write->flow);
        is_later |= is_after;
    }
    return candidates->len && (is_later || is_unexplained);
}

static bool remove_writes_of_other_values(struct origin_search *search, GPtrArray *candidates,
                                          GError **error)
{
    for (guint i = candidates->len; i > 0 && candidates->len <= MAX_COMPARED_WRITES; i--) {
        const struct flow *flow = candidates->pdata[i - 1];
        bool is_equal;

        if (flow->kind != FLOW_COPY)
            continue;
        struct replay_process *sender = start_sender(search, flow, &is_equal, error);
        if (!sender)
            return false;
        replay_release(sender);
        if (!is_equal)
            g_ptr_array_remove_index(candidates, i - 1);
    }
    return true;
}

/* Sets `*is_followed` unless the local write is the last. */
static bool follow_window_writes(struct origin_search *search, GPtrArray *candidates,
                                 bool is_remote, bool *is_followed, GError **error)
{
    bool is_determined = is_remote && candidates->len == 1 &&
                         ((const struct flow *)candidates->pdata[0])->is_certain;

    if (!is_determined && !remove_writes_of_other_values(search, candidates, error))
        return false;
    *is_followed = candidates->len;
    if (!candidates->len)
        return true;
    const struct flow *first = candidates->pdata[0];
    bool is_only = is_remote && candidates->len == 1 && first->type;

    if (is_only && first->kind == FLOW_COPY)
        return follow_send(search, first, error);
    search->origin->stop_reason =
        is_only && first->kind == FLOW_REDUCTION ? ORIGIN_ACCUMULATION : ORIGIN_AMBIGUOUS_WRITE;
    for (guint i = 0; i < MIN(candidates->len, MAX_COMPARED_WRITES); i++)
        add_step(search, (struct origin_step){((const struct flow *)candidates->pdata[i])->call,
                                              .kind = is_only ? STEP_SENT : STEP_POSSIBLY_SENT});
    return true;
}

static bool follow_last_write(struct origin_search *search, const struct local_write *local,
                              uint32_t returned, uint32_t begun, GError **error)
{
    window_writes writes = find_window_writes(
        search->analysis, replay_get_rank(search->current), search->query.location.address,
        search->query.location.size, local->last_call - local->is_inside_call, returned, begun);
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    bool is_remote = select_window_writes(&writes, local, returned, candidates), is_followed;
    bool succeeded = follow_window_writes(search, candidates, is_remote, &is_followed, error);

    window_writes_clear(&writes);
    if (!succeeded || is_followed)
        return succeeded;
    if (local->delivery.call.number)
        return follow_delivery(search, &local->delivery, error);
    return follow_store(search, &local->store, local->is_inside_call, error);
}

static bool find_previous_write(struct origin_search *search, GError **error)
{
    uint32_t begun = read_last_call(search->current);
    uint32_t returned =
        begun - !is_marker_reached(search->current, get_return_marker(search->current, begun));
    struct local_write local = {0};
    bool succeeded = find_local_write(search, &local, error) &&
                     follow_last_write(search, &local, returned, begun, error);

    array_free(local.delivery.sources);
    position_unref(local.store.after);
    return succeeded;
}

static void clear_step(void *step)
{
    array_free(((struct origin_step *)step)->inputs.list);
}

struct replay_process *start_search_at_call(struct replay_engine *engine, struct call_id id,
                                            GError **error)
{
    struct replay_process *process = replay_acquire(engine, id.rank, error);

    for (uint32_t distance = FIRST_CHECKPOINT_DISTANCE; process; distance /= CHECKPOINT_RATIO) {
        if (distance && (!process->control || !replay_is_alive(process) ||
                         (uint64_t)read_last_call(process) + distance >= id.number))
            continue;
        if (!move_to_call_begin(process, id.number - distance, error))
            g_clear_pointer(&process, replay_release);
        if (!process || !distance)
            break;
        if (engine->checkpoint_budget)
            checkpoint_create(process);
    }
    return process;
}

bool origin_search_init(struct origin_search *search, struct analysis *analysis,
                        struct replay_process *start, const struct origin_query *query,
                        struct origin *origin, GError **error)
{
    *search = (struct origin_search){analysis, start, start, *query, .origin = origin};
    *origin = (struct origin){.steps = g_array_new(false, false, sizeof(struct origin_step))};
    g_array_set_clear_func(origin->steps, clear_step);
    return read_value(start, query->location, &search->value) ||
           replay_set_error(start, error, "cannot read that value");
}

bool origin_search_run(struct origin_search *search, GError **error)
{
    bool succeeded = true;

    for (int i = 0; succeeded && search->origin->stop_reason == ORIGIN_TRACEABLE; i++) {
        if (i == MAX_WRITES)
            search->origin->stop_reason = ORIGIN_UNTRACEABLE;
        else if (is_in_memory(search->query.location))
            succeeded = find_previous_write(search, error);
        else
            succeeded = follow_register(search, error);
    }
    return succeeded;
}

void origin_search_clear(struct origin_search *search)
{
    if (!search->origin->store)
        set_current_process(search, NULL);
    position_unref(search->store.after);
    g_clear_pointer(&search->visited_loads, g_hash_table_unref);
    g_clear_pointer(&search->visited_operations, g_hash_table_unref);
}

bool origin_find(struct analysis *analysis, struct replay_process *start,
                 const struct origin_query *query, struct origin *origin, GError **error)
{
    struct origin_search search;
    bool succeeded = origin_search_init(&search, analysis, start, query, origin, error) &&
                     origin_search_run(&search, error) && finish_search(&search, error);

    origin_search_clear(&search);
    return succeeded;
}

void origin_clear(struct origin *origin)
{
    g_array_unref(origin->steps);
}
