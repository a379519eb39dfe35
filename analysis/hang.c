/*
 * The wait-for graph of a stopped job. A rank outside MPI can still make progress, and so can one
 * that waits only for such ranks. The remaining ranks are deadlocked.
 */
#include "analysis/dependencies.h"

struct node {
    struct journal *journal;
    struct rank_state *rank_state;
    ARRAY(struct wait) waits; /* of its threads or its polls: any one may unblock it */
    const struct wait *reported_wait;
    bool can_proceed, is_awaited;
    ARRAY(struct node *) edges;                /* to ranks that cannot proceed */
    uint32_t visit_index, low_link, component; /* for Tarjan's algorithm */
    struct node *previous;
};

struct graph {
    struct analysis *analysis;
    ARRAY(struct node) nodes; /* parallel to analysis->journals */
    ARRAY(struct node *) stack;
    uint32_t visit_count;
};

/* NULL for a rank outside the recording. */
static struct node *find_node(const struct graph *graph, int rank)
{
    const struct journal *journal = find_journal(graph->analysis, rank);

    return journal ? &graph->nodes.items[journal - graph->analysis->journals] : NULL;
}

static bool is_satisfiable(const struct graph *graph, const struct node *node,
                           const struct dependency *dependency)
{
    /* Ranks are not stopped simultaneously, so a send or collective may only appear blocked. */
    if (node->rank_state->state == STATE_RUNNING &&
        (dependency->instance || node->journal->concurrent ||
         node->journal->transfers.items[dependency->transfer].direction == DIRECTION_SEND))
        return true;
    for (uint32_t i = 0; i < dependency->count; i++) {
        const struct node *other = find_node(graph, dependency->ranks[i]);

        if ((!other || other->can_proceed) == dependency->any)
            return dependency->any;
    }
    return !dependency->any;
}

static bool can_return(const struct graph *graph, const struct node *node, const struct wait *wait)
{
    ARRAY_FOREACH (dependency, wait->dependencies)
        if (is_satisfiable(graph, node, dependency) == wait->any)
            return wait->any;
    return !wait->any || !wait->dependencies.count;
}

static void reduce_graph(struct graph *graph)
{
    for (bool changed = true; changed;) {
        changed = false;
        ARRAY_FOREACH (node, graph->nodes) {
            bool could_proceed = node->can_proceed;

            node->can_proceed |= !node->waits.count;
            ARRAY_FOREACH (wait, node->waits)
                node->can_proceed = node->can_proceed || can_return(graph, node, wait);
            changed |= node->can_proceed != could_proceed;
        }
    }
}

/* Adds the outgoing edges of `node`, and stores its most relevant dependency in its rank_state. */
static void add_edges(struct graph *graph, struct node *node)
{
    const struct dependency *best = NULL;

    ARRAY_FOREACH (wait, node->waits) {
        ARRAY_FOREACH (dependency, wait->dependencies) {
            bool can_be_satisfied = is_satisfiable(graph, node, dependency);

            if (!best || (!can_be_satisfied && is_satisfiable(graph, node, best))) {
                best = dependency;
                node->reported_wait = wait;
            }
            for (uint32_t i = 0; i < dependency->count; i++) {
                struct node *other = find_node(graph, dependency->ranks[i]);

                if (other && !node->can_proceed && !can_be_satisfied && !other->can_proceed &&
                    (other != node || dependency->count == 1))
                    *array_append(node->edges) = other;
                /* MPI_Finalize waits for every rank, so it implicates none in particular. */
                if (other && wait->call != node->journal->finalize)
                    other->is_awaited = true;
            }
        }
    }
    if (!best)
        return;
    struct rank_state *rank_state = node->rank_state;
    rank_state->call = node->reported_wait->call;
    rank_state->awaited = best->ranks;
    rank_state->awaited_count = best->count;
    rank_state->awaits_any = best->any;
    rank_state->has_transfer = best->transfer;
    if (best->transfer)
        rank_state->transfer =
            get_transfer_by_number(graph->analysis, node->journal, best->transfer);
}

static uint64_t get_instance_key(const struct node *node)
{
    return node->reported_wait ? node->reported_wait->dependencies.items->instance : 0;
}

/* If a majority of a component's ranks are in one collective, the others are the culprits. */
static void mark_component_culprits(struct node **members, uint32_t count)
{
    g_autoptr(GHashTable) votes = NULL;

    for (uint32_t i = 0; i < count; i++)
        int_map_increment(&votes, get_instance_key(members[i]));
    for (uint32_t i = 0; i < count; i++) {
        uint64_t key = get_instance_key(members[i]);
        uint32_t vote_count = key ? int_map_get(votes, key) : 0;

        members[i]->rank_state->is_culprit = 2 * vote_count <= count || vote_count == count;
    }
}

/* Finds the strongly connected components, and marks culprits in those with no outgoing edge. */
static void find_components(struct graph *graph, struct node *node)
{
    uint32_t base = graph->stack.count;
    bool is_sink = true;

    node->visit_index = node->low_link = ++graph->visit_count;
    *array_append(graph->stack) = node;
    ARRAY_FOREACH (edge, node->edges) {
        if (!(*edge)->visit_index)
            find_components(graph, *edge);
        if (!(*edge)->component)
            node->low_link = MIN(node->low_link, (*edge)->low_link);
    }
    if (node->low_link != node->visit_index)
        return;
    for (uint32_t i = base; i < graph->stack.count; i++)
        graph->stack.items[i]->component = node->visit_index;
    for (uint32_t i = base; i < graph->stack.count; i++)
        ARRAY_FOREACH (edge, graph->stack.items[i]->edges)
            is_sink &= (*edge)->component == node->visit_index;
    if (is_sink)
        mark_component_culprits(graph->stack.items + base, graph->stack.count - base);
    graph->stack.count = base;
}

static struct call_id get_node_call(const struct node *node)
{
    return (struct call_id){node->rank_state->rank, node->rank_state->call};
}

/* Finds the shortest cycle through `start`, by breadth-first search. */
static void find_cycle(struct graph *graph, struct node *start, struct diagnosis *diagnosis)
{
    *array_append(graph->stack) = start;
    for (uint32_t i = 0; i < graph->stack.count && !start->previous; i++) {
        struct node *node = graph->stack.items[i];

        ARRAY_FOREACH (edge, node->edges) {
            if (!(*edge)->previous) {
                (*edge)->previous = node;
                *array_append(graph->stack) = *edge;
            }
        }
    }
    if (!start->previous)
        return;
    size_t length = 1;
    for (const struct node *node = start->previous; node != start; node = node->previous)
        length++;
    diagnosis->cycle = g_new(struct call_id, length);
    diagnosis->cycle_length = length;
    for (const struct node *node = start->previous; length; node = node->previous)
        diagnosis->cycle[--length] = get_node_call(node);
}

/* Prefers a culprit that has not reached MPI_Finalize, since its call is more informative. */
static struct node *find_primary_culprit(const struct graph *graph)
{
    struct node *first = NULL;

    ARRAY_FOREACH (node, graph->nodes)
        if (node->rank_state->is_culprit &&
            (!first || (first->journal->finalize && !node->journal->finalize)))
            first = node;
    return first;
}

static bool find_deadlock(struct graph *graph, struct diagnosis *diagnosis)
{
    ARRAY_FOREACH (node, graph->nodes)
        if (!node->can_proceed && !node->visit_index)
            find_components(graph, node);
    struct node *first = find_primary_culprit(graph);
    if (!first)
        return false;
    g_autofree char *ranks = collect_culprits(diagnosis);
    diagnosis->verdict = VERDICT_DEADLOCK;
    diagnosis->focus = get_node_call(first);
    find_cycle(graph, first, diagnosis);
    if (diagnosis->culprit_count > 1)
        diagnosis->summary = g_strdup_printf("%s wait in a cycle", ranks);
    else
        diagnosis->summary = g_strdup_printf(
            diagnosis->cycle_length > 1
                ? "%s is in %s, and the ranks that it needs are waiting for it"
                : "%s waits for itself in %s",
            ranks, get_call_site(first->journal, first->rank_state->call)->record->function);
    return true;
}

/* With no deadlock, the first entry that matches any rank is the cause. */
static const struct cause {
    const char *description;
    enum state state;
    bool only_if_awaited, only_without_dependency;
} causes[] = {
    {"stayed busy outside MPI, and others waited", STATE_BUSY, .only_if_awaited = true},
    {"still made MPI calls when the job was stopped", .state = STATE_RUNNING},
    {"stayed busy outside MPI", .state = STATE_BUSY},
    {"left no recording", .state = STATE_UNKNOWN},
    {"stayed inside MPI, though no other rank is known to block it", STATE_WAITING,
     .only_without_dependency = true},
    {"waited for a process that was not recorded", .state = STATE_WAITING},
};

static const struct cause *find_cause(struct graph *graph, struct diagnosis *diagnosis)
{
    for (const struct cause *cause = causes; cause < causes + G_N_ELEMENTS(causes); cause++) {
        ARRAY_FOREACH (node, graph->nodes)
            node->rank_state->is_culprit =
                node->rank_state->state == cause->state &&
                (!cause->only_if_awaited || node->is_awaited) &&
                (!cause->only_without_dependency || !node->reported_wait);
        const struct node *first = find_primary_culprit(graph);
        if (!first)
            continue;
        g_autofree char *ranks = collect_culprits(diagnosis);
        diagnosis->verdict = VERDICT_HANG;
        diagnosis->focus = get_node_call(first);
        diagnosis->summary = g_strdup_printf("%s %s", ranks, cause->description);
        return cause;
    }
    return NULL;
}

static void add_waits(struct dependency_finder *finder, struct node *node)
{
    struct journal *journal = node->journal;
    enum state state = node->rank_state->state;

    /* MPI_Finalize does not block in every library, but no rank sends after it. */
    if (journal->finalize == journal->calls.count - 1 && journal->finalize &&
        !journal->last_calls.count)
        *array_append(node->waits) =
            find_dependencies(finder, journal, &(struct last_call){.number = journal->finalize});
    ARRAY_FOREACH (last, journal->last_calls)
        if (state == STATE_WAITING || !journal->calls.items[last->number].end)
            *array_append(node->waits) = find_dependencies(finder, journal, last);
}

static bool is_blocked_in_mismatch(const struct graph *graph, const struct findings *findings)
{
    ARRAY_FOREACH (id, findings->mismatch) {
        const struct node *node = find_node(graph, id->rank);

        if (node->rank_state->state == STATE_WAITING && !node->journal->calls.items[id->number].end)
            return true;
    }
    return false;
}

bool find_hang(struct analysis *analysis, struct diagnosis *diagnosis,
               const struct unmatched_index *unmatched)
{
    struct findings *findings = diagnosis->findings;
    struct dependency_finder finder = {analysis, .unmatched = unmatched};
    g_autofree struct node *nodes = g_new(struct node, findings->count);
    struct graph graph = {analysis, .nodes = {nodes, findings->count, NULL}};

    for (size_t i = 0; i < findings->count; i++) {
        nodes[i] = (struct node){&analysis->journals[i], .rank_state = &findings->rank_states[i]};
        add_waits(&finder, &nodes[i]);
    }
    reduce_graph(&graph);
    ARRAY_FOREACH (node, graph.nodes)
        add_edges(&graph, node);
    bool deadlocked = find_deadlock(&graph, diagnosis);
    const struct cause *cause = deadlocked ? NULL : find_cause(&graph, diagnosis);

    if (findings->mismatch.count && (deadlocked || (cause && cause->state == STATE_WAITING) ||
                                     is_blocked_in_mismatch(&graph, findings))) {
        diagnosis->verdict = VERDICT_DEADLOCK;
        report_mismatch(analysis, diagnosis);
    } else if (cause && !(cause->only_if_awaited && analysis->recording->job.timed_out > 0)) {
        /* A rank with no readable journal may have blocked the others, or called MPI_Abort. */
        report_unknown_cause(analysis, diagnosis);
    }
    array_free(graph.stack);
    return deadlocked || cause;
}
