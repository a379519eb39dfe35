/* A state machine for each rank's view of each window. A call that fails does not change it. */
#include "analysis/check/epochs.h"

#include "analysis/check/conflicts.h"

/* The fields that hold calls are 0 if there is no such call. */
struct window_state {
    int rank;
    uint32_t fence_count;
    bool is_fence_open;    /* the last fence did not assert MPI_MODE_NOSUCCEED */
    uint32_t fence_access; /* the first access that the next fence must complete */
    uint32_t start, post, lock_all;
    GHashTable *locks;        /* from a target to its MPI_Win_lock */
    GHashTable *start_counts; /* from a target to the number of MPI_Win_start calls that name it */
    GHashTable *last_starts;  /* from a target to the last of those */
};

struct window_states {
    struct checker *checker;
    GHashTable *by_context; /* from a struct context to its struct window_state */
    GHashTable *posts;      /* from hash_exposure to an MPI_Win_post */
    GHashTable *history;
};

#define report_epoch(states, id, ...)                                                              \
    report_error((states)->checker, FINDING_EPOCH, id, __VA_ARGS__)

/* Identifies the `number`-th MPI_Win_post of `target` that names `origin`. */
static uint64_t hash_exposure(uint32_t window, int origin, int target, uint32_t number)
{
    return HASH_VALUES(window, origin, target, number);
}

static void index_posts(struct window_states *states, const struct journal *journal,
                        const struct context *window)
{
    g_autoptr(GHashTable) counts = NULL;
    int rank = journal->rank->number;

    ARRAY_FOREACH (call, window->synchronisations) {
        if (!is_call_to(journal, *call, "MPI_Win_post"))
            continue;
        rank_set group =
            analysis_get_group(states->checker->analysis, (struct call_id){rank, *call});
        ARRAY_FOREACH (origin, group)
            int_map_set(
                &states->posts,
                hash_exposure(window->shared, *origin, rank, int_map_increment(&counts, *origin)),
                *call);
        array_free(group);
    }
}

static void free_window_state(void *data)
{
    struct window_state *state = data;

    g_hash_table_unref(state->locks);
    g_clear_pointer(&state->start_counts, g_hash_table_unref);
    g_clear_pointer(&state->last_starts, g_hash_table_unref);
    g_free(state);
}

struct window_states *window_states_new(struct checker *checker)
{
    struct window_states states = {checker,
                                   g_hash_table_new_full(NULL, NULL, NULL, free_window_state),
                                   .history = access_history_new()};

    for (size_t i = 0; i < checker->analysis->recording->rank_count; i++)
        ARRAY_FOREACH (context, checker->analysis->journals[i].contexts)
            index_posts(&states, &checker->analysis->journals[i], context);
    return g_memdup2(&states, sizeof states);
}

/* Returns one of the calls that opened the current passive-target epochs, or 0. */
static uint32_t find_open_lock(const struct window_state *state)
{
    GHashTableIter iterator;
    void *call = GUINT_TO_POINTER(state->lock_all);

    g_hash_table_iter_init(&iterator, state->locks);
    g_hash_table_iter_next(&iterator, NULL, &call);
    return GPOINTER_TO_UINT(call);
}

static void check_fence_closed(struct window_states *states, struct window_state *state)
{
    struct call_id access = {state->rank, state->fence_access};

    if (access.number)
        report_epoch(states, access, "no MPI_Win_fence completes this access");
    state->fence_access = 0;
}

static void check_all_closed(struct window_states *states, struct window_state *state)
{
    const uint32_t calls[] = {state->start, state->post, find_open_lock(state)};

    check_fence_closed(states, state);
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        if (calls[i])
            report_epoch(states, ((struct call_id){state->rank, calls[i]}),
                         "the epoch that this call opens is never closed");
}

static struct epoch find_epoch(const struct window_states *states, const struct window_state *state,
                               const struct call *call)
{
    struct call_id lock = {state->rank, int_map_get(state->locks, call->root)};

    if (lock.number && analysis_get_arguments(states->checker->analysis, lock).is_exclusive_lock)
        return (struct epoch){.kind = EPOCH_EXCLUSIVE_LOCK};
    if (lock.number || state->lock_all)
        return (struct epoch){.kind = EPOCH_SHARED_LOCK};
    if (state->start && int_map_get(state->last_starts, call->root) == state->start) {
        uint32_t number = int_map_get(state->start_counts, call->root);

        return (struct epoch){EPOCH_START,
                              int_map_get(states->posts, hash_exposure(call->context, state->rank,
                                                                       call->root, number))};
    }
    if (state->is_fence_open && !state->start && !find_open_lock(state))
        return (struct epoch){EPOCH_FENCE, state->fence_count};
    return (struct epoch){.kind = EPOCH_NONE};
}

static void check_access(struct window_states *states, struct window_state *state,
                         const struct call *call, const struct vector_clock *clock)
{
    struct window_access access = get_window_access(states->checker->analysis, call->id);
    struct epoch epoch = find_epoch(states, state, call);

    if (call->root < 0)
        return;
    if (!epoch.kind)
        report_epoch(states, call->id, "no fence, lock or MPI_Win_start gives access to rank %d",
                     call->root);
    if (epoch.kind == EPOCH_FENCE && !state->fence_access && !call->error)
        state->fence_access = call->id.number;
    check_window_access(states->checker, states->history, call, &access, epoch, clock);
}

/* Reports that `call` is not allowed in the epoch that `opening_call` opened, unless that is 0. */
static void check_outside_epoch(struct window_states *states, const struct call *call,
                                uint32_t opening_call)
{
    if (opening_call)
        report_finding(
            states->checker,
            (struct finding){FINDING_EPOCH, call->id, .related = {call->id.rank, opening_call}},
            "an earlier epoch on the window is still open");
}

static void check_inside_epoch(struct window_states *states, const struct call *call,
                               uint32_t opening_call, const char *opening_function)
{
    if (!opening_call)
        report_epoch(states, call->id, "there is no matching %s", opening_function);
}

static void apply_fence(struct window_states *states, struct window_state *state,
                        const struct call *call)
{
    uint32_t assertion = analysis_get_arguments(states->checker->analysis, call->id).assertion;

    check_outside_epoch(states, call, MAX(MAX(state->start, state->post), find_open_lock(state)));
    if (assertion & ASSERT_NOPRECEDE && state->fence_access)
        report_finding(states->checker,
                       (struct finding){FINDING_EPOCH, call->id,
                                        .related = {state->rank, state->fence_access}},
                       "it asserts MPI_MODE_NOPRECEDE, but completes an access");
    state->fence_count++;
    state->fence_access = 0;
    state->is_fence_open = !(assertion & ASSERT_NOSUCCEED);
}

static void apply_start(struct window_states *states, struct window_state *state,
                        const struct call *call)
{
    rank_set group = analysis_get_group(states->checker->analysis, call->id);

    state->start = call->id.number;
    ARRAY_FOREACH (target, group) {
        int_map_increment(&state->start_counts, *target);
        int_map_set(&state->last_starts, *target, state->start);
    }
    array_free(group);
}

/* `name` is the function's, without "MPI_Win_". */
static void apply_active_call(struct window_states *states, struct window_state *state,
                              const struct call *call, const char *name)
{
    /* The vector clocks do not follow these calls. */
    states->checker->has_unknown_order |= !call->error;
    if (strcmp(name, "start") == 0) {
        check_outside_epoch(states, call, MAX(state->start, find_open_lock(state)));
        check_fence_closed(states, state);
        if (!call->error)
            apply_start(states, state, call);
    } else if (strcmp(name, "post") == 0) {
        check_outside_epoch(states, call, state->post);
        state->post = call->error ? state->post : call->id.number;
    } else if (strcmp(name, "complete") == 0) {
        check_inside_epoch(states, call, state->start, "MPI_Win_start");
        state->start = 0;
    } else if (!call->empty) {
        check_inside_epoch(states, call, state->post, "MPI_Win_post");
        state->post = 0;
    }
}

static void apply_passive_call(struct window_states *states, struct window_state *state,
                               const struct call *call, const char *name)
{
    uint32_t lock = int_map_get(state->locks, call->root);

    if (strcmp(name, "lock") == 0) {
        check_outside_epoch(states, call, MAX(MAX(lock, state->lock_all), state->start));
        check_fence_closed(states, state);
        if (!call->error)
            int_map_set(&state->locks, call->root, call->id.number);
    } else if (strcmp(name, "lock_all") == 0) {
        check_outside_epoch(states, call, MAX(find_open_lock(state), state->start));
        check_fence_closed(states, state);
        state->lock_all = call->error ? state->lock_all : call->id.number;
    } else if (strcmp(name, "unlock") == 0) {
        check_inside_epoch(states, call, lock, "MPI_Win_lock");
        g_hash_table_remove(state->locks, GSIZE_TO_POINTER(call->root));
    } else if (strcmp(name, "unlock_all") == 0) {
        check_inside_epoch(states, call, state->lock_all, "MPI_Win_lock_all");
        state->lock_all = 0;
    } else if (g_str_has_prefix(name, "flush")) {
        check_inside_epoch(states, call,
                           call->root < 0 ? find_open_lock(state) : MAX(lock, state->lock_all),
                           "MPI_Win_lock or MPI_Win_lock_all");
    }
}

static struct window_state *get_window_state(struct window_states *states, struct context *window,
                                             int rank)
{
    struct window_state *state = g_hash_table_lookup(states->by_context, window);

    if (!state) {
        state = g_new(struct window_state, 1);
        *state = (struct window_state){rank, .locks = g_hash_table_new(hash_integer_key, NULL)};
        g_hash_table_insert(states->by_context, window, state);
    }
    return state;
}

void check_window_call(struct window_states *states, const struct call *call,
                       const struct vector_clock *clock)
{
    static const char *const active_names[] = {"start", "post", "complete", "wait", "test", NULL};

    if (call->kind < KIND_COLLECTIVE)
        return;
    struct context *window =
        get_call_context(find_journal(states->checker->analysis, call->id.rank), call->id.number);
    if (window->record.origin != ORIGIN_WINDOW)
        return;
    struct window_state *state = get_window_state(states, window, call->id.rank);
    const char *name = call->function + strlen("MPI_Win_");

    if (call->kind == KIND_ONE_SIDED) {
        check_access(states, state, call, clock);
    } else if (call->kind == KIND_COLLECTIVE) {
        apply_fence(states, state, call);
    } else if (call->traits & FREES) {
        uint64_t occurrence_count = states->checker->report->occurrence_count;

        check_all_closed(states, state);
        if (states->checker->report->occurrence_count != occurrence_count)
            mark_explained(states->checker->report, call->id);
        if (!call->error)
            g_hash_table_remove(states->by_context, window);
    } else if (g_strv_contains(active_names, name)) {
        apply_active_call(states, state, call, name);
    } else if (call->root >= 0 || call->root == PEER_NONE) {
        apply_passive_call(states, state, call, name);
    }
}

void window_states_finish(struct window_states *states)
{
    const struct analysis *analysis = states->checker->analysis;

    for (size_t i = 0; i < analysis->recording->rank_count; i++) {
        ARRAY_FOREACH (context, analysis->journals[i].contexts) {
            struct window_state *state = g_hash_table_lookup(states->by_context, context);

            if (state && analysis->journals[i].finalize)
                check_all_closed(states, state);
        }
    }
    g_hash_table_unref(states->by_context);
    g_hash_table_unref(states->history);
    g_clear_pointer(&states->posts, g_hash_table_unref);
    g_free(states);
}
