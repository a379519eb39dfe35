/*
 * Simulates the job under the strictest rules that MPI allows: no send is buffered, and every
 * collective synchronises. A rank advances only when another one needs it, so the ranks that wait
 * form a stack, and a rank that is needed while it is on the stack closes a deadlock cycle.
 */
#include "analysis/check/epochs.h"
#include "analysis/check/messages.h"
#include "analysis/transfers.h"

/* In ascending order of preference for breaking a cycle. */
enum dependency_kind { NEEDS_SEND, NEEDS_SYNCHRONOUS_RECEIVE, NEEDS_MEMBERS, NEEDS_RECEIVE };

struct dependency {
    enum dependency_kind kind;
    struct transfer transfer; /* for a blocking collective, only `call` and `context` are set */
    uint32_t collective_index;
    bool is_optional; /* under other timing, the program could proceed without it */
};

struct simulated_rank {
    const struct journal *journal;
    uint32_t call;                         /* the last that has begun */
    uint32_t goal_call;                    /* 0 unless the rank is on the stack */
    ARRAY(struct dependency) dependencies; /* of `call` */
    uint32_t satisfied_count;
    uint32_t wildcard_end; /* a receive with MPI_ANY_SOURCE is pending until this call */
    uint32_t column;       /* its own component's index in a clock, + 1; or 0 */
    struct vector_clock clock;
};

struct context_progress {
    uint32_t entered_count; /* collectives that every member has entered */
    uint32_t member_index;  /* the members before it have also entered the next one */
    uint32_t *clock;        /* the members' joined clocks, at the last of those collectives */
};

struct simulation {
    struct checker *checker;
    struct simulated_rank *ranks;      /* parallel to analysis->journals */
    struct context_progress *contexts; /* parallel to analysis->contexts */
    ARRAY(struct simulated_rank *) stack;
    GHashTable *columns;
    uint32_t column_count;
    bool has_opaque_rank; /* its threads call MPI concurrently, or its journal is unreadable */
    struct wildcard_history wildcards;
    struct window_states *windows;
};

static struct simulated_rank *find_rank(const struct simulation *simulation, int rank)
{
    const struct analysis *analysis = simulation->checker->analysis;

    return &simulation->ranks[find_journal(analysis, rank) - analysis->journals];
}

static struct dependency *get_next_dependency(const struct simulated_rank *rank)
{
    return &rank->dependencies.items[rank->satisfied_count];
}

static void join_clocks(const struct simulation *simulation, uint32_t *clock, const uint32_t *other)
{
    for (uint32_t i = 0; i < simulation->column_count; i++)
        clock[i] = MAX(clock[i], other[i]);
}

/* The other rank may have advanced beyond `id`, so only its own component is exact. */
static void join_call(const struct simulation *simulation, struct simulated_rank *rank,
                      struct call_id id)
{
    const struct simulated_rank *other = find_rank(simulation, id.rank);
    uint32_t known = other->column ? rank->clock.calls[other->column - 1] : 0;

    join_clocks(simulation, rank->clock.calls, other->clock.calls);
    if (other->column)
        rank->clock.calls[other->column - 1] = MAX(known, id.number);
}

static void add_collective_dependency(struct simulation *simulation, struct simulated_rank *rank,
                                      struct dependency dependency)
{
    uint32_t call = dependency.transfer.call.number;
    const struct context *context = get_call_context(rank->journal, call);
    uint32_t index = find_pair_index(&context->collectives, call);

    /* MPI_Start has no context, so this excludes persistent collectives. */
    if (index >= simulation->checker->matched_collective_counts[context->shared]) {
        simulation->checker->has_unknown_order = true;
        return;
    }
    dependency.kind = NEEDS_MEMBERS;
    dependency.collective_index = index;
    dependency.is_optional |=
        strstr(get_call_site(rank->journal, call)->record->function, "eighbor_") != NULL;
    *array_append(rank->dependencies) = dependency;
}

static void add_dependency(struct simulation *simulation, struct simulated_rank *rank,
                           const struct call *call, const struct transfer *transfer)
{
    struct analysis *analysis = simulation->checker->analysis;
    struct dependency dependency = {NEEDS_SEND, *transfer,
                                    .is_optional = call->traits & (POLLS | WAITS_FOR_ANY) ||
                                                   rank->journal->concurrent};

    if (transfer->direction == DIRECTION_COLLECTIVE) {
        add_collective_dependency(simulation, rank, dependency);
        return;
    }
    if (transfer->pairing != PAIRING_EXACT) {
        simulation->checker->has_unknown_order |= transfer->pairing != PAIRING_NONE;
        return;
    }
    if (transfer->direction == DIRECTION_SEND) {
        uint32_t traits = get_transfer_traits(analysis, transfer);

        if (traits & (BUFFERED | READY | PARTITIONED))
            return;
        dependency.kind = traits & SYNCHRONOUS ? NEEDS_SYNCHRONOUS_RECEIVE : NEEDS_RECEIVE;
    } else if (transfer->any_source) {
        struct members members = analysis_get_members(analysis, transfer->context, call->id.rank);

        dependency.is_optional |= members.size + members.remote_size != 2;
    }
    *array_append(rank->dependencies) = dependency;
}

static void begin_next_call(struct simulation *simulation, struct simulated_rank *rank)
{
    struct checker *checker = simulation->checker;
    const struct journal *journal = rank->journal;

    rank->dependencies.count = rank->satisfied_count = 0;
    if (++rank->call == journal->calls.count)
        return;
    struct call call =
        analysis_get_call(checker->analysis, (struct call_id){journal->rank->number, rank->call});

    if (rank->column)
        rank->clock.calls[rank->column - 1] = rank->call;
    check_window_call(simulation->windows, &call, &rank->clock);
    for (uint32_t i = 0; i < count_transfers(&call); i++) {
        struct transfer transfer = get_transfer_at(checker->analysis, &call, i);

        if (i < call.transfers)
            check_started_transfer(checker, &transfer, &rank->clock);
        if (transfer.any_source && call.nonblocking)
            rank->wildcard_end =
                MAX(rank->wildcard_end, transfer.completed_by ? transfer.completed_by : UINT32_MAX);
        if (transfer.completed_by == rank->call)
            add_dependency(simulation, rank, &call, &transfer);
    }
    if (call.traits & COLLECTIVE && !call.nonblocking && call.kind != KIND_PREPARE && !call.error)
        add_collective_dependency(
            simulation, rank,
            (struct dependency){.transfer = {call.id, .context = call.context},
                                .is_optional = journal->concurrent});

    /* A callback or another thread can begin the next call before this one returns. */
    bool is_overlapped =
        rank->call + 1 < journal->calls.count &&
        journal->calls.items[rank->call + 1].begin < journal->calls.items[rank->call].end;
    if (rank->dependencies.count && (is_overlapped || !call.returned || call.error)) {
        rank->dependencies.count = 0;
        checker->has_unknown_order |= is_overlapped;
    }
}

/* Whether the clocks order everything before this collective before everything after it. */
static bool is_global_barrier(const struct simulation *simulation,
                              const struct dependency *dependency)
{
    const struct analysis *analysis = simulation->checker->analysis;
    struct call_id id = dependency->transfer.call;
    uint32_t traits = get_call_site(find_journal(analysis, id.rank), id.number)->record->traits;

    return !(traits & (NONBLOCKING | FROM_ROOT | TO_ROOT)) && !simulation->has_opaque_rank &&
           analysis->contexts.items[dependency->transfer.context].count ==
               analysis->recording->rank_count;
}

static struct call_id find_missing_member(struct simulation *simulation,
                                          const struct dependency *dependency)
{
    const pairs *views =
        &simulation->checker->analysis->contexts.items[dependency->transfer.context];
    struct context_progress *progress = &simulation->contexts[dependency->transfer.context];

    while (progress->entered_count <= dependency->collective_index) {
        for (; progress->member_index < views->count; progress->member_index++) {
            struct pair view = views->items[progress->member_index];
            const struct simulated_rank *member = find_rank(simulation, (int)view.key);
            uint32_t call = member->journal->contexts.items[view.value]
                                .collectives.items[progress->entered_count]
                                .key;

            if (member->call < call)
                return (struct call_id){(int)view.key, call};
        }
        progress->member_index = 0;
        if (progress->entered_count++ == dependency->collective_index &&
            is_global_barrier(simulation, dependency))
            simulation->checker->has_unknown_order = false;
        if (!progress->clock)
            progress->clock = g_new0(uint32_t, simulation->column_count);
        ARRAY_FOREACH (view, *views)
            join_clocks(simulation, progress->clock,
                        find_rank(simulation, (int)view->key)->clock.calls);
    }
    return (struct call_id){0};
}

/* A call that must begin before `dependency` is satisfied. Its number is 0 if there is none. */
static struct call_id find_blocker(struct simulation *simulation,
                                   const struct dependency *dependency)
{
    struct call_id match = dependency->transfer.match;

    if (dependency->kind == NEEDS_MEMBERS)
        return find_missing_member(simulation, dependency);
    return find_rank(simulation, match.rank)->call < match.number ? match : (struct call_id){0};
}

/* Data reaches a rank only from the root of a scatter, and only the root of a gather. */
static bool is_collective_receiver(const struct journal *journal, uint32_t call)
{
    uint32_t traits = get_call_site(journal, call)->record->traits;
    bool sends = find_transfer_record(journal, call, RECORD_SEND),
         receives = find_transfer_record(journal, call, RECORD_RECEIVE);

    return traits & FROM_ROOT ? !sends : !(traits & TO_ROOT) || receives;
}

static void satisfy_dependency(struct simulation *simulation, struct simulated_rank *rank)
{
    const struct dependency *dependency = get_next_dependency(rank);
    const struct transfer *transfer = &dependency->transfer;

    rank->satisfied_count++;
    if (!simulation->column_count || dependency->kind == NEEDS_RECEIVE)
        return;
    if (dependency->kind == NEEDS_MEMBERS) {
        if (is_collective_receiver(rank->journal, transfer->call.number))
            join_clocks(simulation, rank->clock.calls,
                        simulation->contexts[transfer->context].clock);
        return;
    }
    if (dependency->kind == NEEDS_SEND)
        check_wildcard_race(simulation->checker, &simulation->wildcards, transfer,
                            &find_rank(simulation, transfer->peer)->clock);
    join_call(simulation, rank, transfer->match);
}

/* The cycle is the stack from index `first` on. `weakest` is the kind that the real run omitted. */
static void report_cycle(struct simulation *simulation, uint32_t first,
                         enum dependency_kind weakest)
{
    uint32_t end = simulation->stack.count;

    for (uint32_t i = first; i < end; i++) {
        const struct dependency *dependency = get_next_dependency(simulation->stack.items[i]);
        const struct simulated_rank *next = simulation->stack.items[i + 1 < end ? i + 1 : first];
        struct finding finding = {FINDING_POTENTIAL_DEADLOCK, dependency->transfer.call,
                                  .related = {next->journal->rank->number, next->call}};

        if (dependency->kind == weakest && weakest == NEEDS_RECEIVE)
            report_finding(simulation->checker, finding,
                           "the job deadlocks unless MPI buffers this send: rank %d cannot post "
                           "the receive until the send has completed",
                           finding.related.rank);
        else if (dependency->kind == weakest && weakest == NEEDS_MEMBERS)
            report_finding(simulation->checker, finding,
                           "the job deadlocks if this collective synchronises: rank %d cannot "
                           "enter it until it has completed here",
                           finding.related.rank);
    }
}

/* Drops one dependency, as the real run did, and unwinds the stack to its rank. */
static void break_cycle(struct simulation *simulation, const struct simulated_rank *needed)
{
    uint32_t first = simulation->stack.count, weakest_index = first - 1;
    enum dependency_kind weakest = NEEDS_SEND;
    bool is_certain = true;

    do {
        const struct simulated_rank *rank = simulation->stack.items[--first];
        const struct dependency *dependency = get_next_dependency(rank);

        is_certain &= !dependency->is_optional;
        /* A pending wildcard receive could have matched the send instead. */
        if (dependency->kind != NEEDS_SEND && dependency->kind != NEEDS_MEMBERS) {
            const struct simulated_rank *peer = find_rank(simulation, dependency->transfer.peer);

            is_certain &= peer->wildcard_end < peer->call;
        }
        if (dependency->kind > weakest) {
            weakest = dependency->kind;
            weakest_index = first;
        }
    } while (simulation->stack.items[first] != needed);
    if (is_certain)
        report_cycle(simulation, first, weakest);
    simulation->checker->has_unknown_order |= weakest != NEEDS_RECEIVE;
    while (simulation->stack.count > weakest_index + 1)
        simulation->stack.items[--simulation->stack.count]->goal_call = 0;
    simulation->stack.items[weakest_index]->satisfied_count++;
}

static void push_rank(struct simulation *simulation, struct simulated_rank *rank,
                      uint32_t goal_call)
{
    rank->goal_call = goal_call;
    *array_append(simulation->stack) = rank;
}

static void run_step(struct simulation *simulation)
{
    struct simulated_rank *rank = simulation->stack.items[simulation->stack.count - 1];

    if (rank->call >= rank->goal_call) {
        rank->goal_call = 0;
        simulation->stack.count--;
        return;
    }
    if (rank->satisfied_count == rank->dependencies.count) {
        begin_next_call(simulation, rank);
        return;
    }
    struct call_id blocker = find_blocker(simulation, get_next_dependency(rank));
    if (!blocker.number)
        satisfy_dependency(simulation, rank);
    else if (find_rank(simulation, blocker.rank)->goal_call)
        break_cycle(simulation, find_rank(simulation, blocker.rank));
    else
        push_rank(simulation, find_rank(simulation, blocker.rank), blocker.number);
}

static bool has_ready_send(const struct journal *journal)
{
    ARRAY_FOREACH (site, journal->sites)
        if (site->record && site->record->traits & READY)
            return true;
    return false;
}

static bool can_race(const struct journal *journal)
{
    ARRAY_FOREACH (route, journal->routes)
        if (route->peer == PEER_ANY)
            return true;
    ARRAY_FOREACH (context, journal->contexts)
        if (context->accesses.count)
            return true;
    return false;
}

static void create_clocks(struct simulation *simulation)
{
    const struct analysis *analysis = simulation->checker->analysis;
    size_t count = analysis->recording->rank_count;
    bool needs_all_ranks = false;

    for (size_t i = 0; i < count; i++)
        needs_all_ranks |= has_ready_send(&analysis->journals[i]);
    for (size_t i = 0; i < count; i++) {
        const struct journal *journal = simulation->ranks[i].journal = &analysis->journals[i];

        simulation->has_opaque_rank |= journal->concurrent || journal->error;
        if (needs_all_ranks || can_race(journal))
            simulation->ranks[i].column = int_map_set(&simulation->columns, journal->rank->number,
                                                      ++simulation->column_count);
    }
    for (size_t i = 0; i < count; i++)
        simulation->ranks[i].clock =
            (struct vector_clock){simulation->columns, g_new0(uint32_t, simulation->column_count)};
}

void check_schedule(struct checker *checker)
{
    const struct analysis *analysis = checker->analysis;
    size_t count = analysis->recording->rank_count;
    g_autofree struct simulated_rank *ranks = g_new0(struct simulated_rank, count);
    g_autofree struct context_progress *contexts =
        g_new0(struct context_progress, analysis->contexts.count);
    struct simulation simulation = {checker, ranks, contexts,
                                    .windows = window_states_new(checker)};

    create_clocks(&simulation);
    checker->has_unknown_order = simulation.has_opaque_rank;
    for (size_t i = 0; i < count; i++) {
        g_assert(ranks[i].journal);
        push_rank(&simulation, &ranks[i], ranks[i].journal->calls.count);
        while (simulation.stack.count)
            run_step(&simulation);
    }
    window_states_finish(simulation.windows);
    for (size_t i = 0; i < count; i++) {
        array_free(ranks[i].dependencies);
        g_free(ranks[i].clock.calls);
    }
    for (uint32_t i = 0; i < analysis->contexts.count; i++)
        g_free(contexts[i].clock);
    array_free(simulation.stack);
    array_free(simulation.wildcards.receives);
    g_clear_pointer(&simulation.wildcards.numbers, g_hash_table_unref);
    g_clear_pointer(&simulation.columns, g_hash_table_unref);
}
