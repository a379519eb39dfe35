/*
 * Each rank numbers its communicators independently. Two are identical if they have the same
 * parent, members and ordinal among such, since MPI requires members to create them in order.
 */
#include <xxhash.h>

#include "analysis/index.h"

struct joiner {
    struct analysis *analysis;
    GHashTable *groups; /* by hash */
    GHashTable *shared_numbers;
    /* The groups that MPI_Comm_spawn started, in order, and the groups that called it. */
    ARRAY(const struct group *) children, parents;
    bool spawns_are_ordered;
};

/* Takes ownership of `ranks`. Equal groups have the same address. */
static const struct group *intern_group(struct joiner *joiner, int *ranks, int size)
{
    uint64_t hash = XXH3_64bits(ranks, size * sizeof *ranks);
    struct group *group = g_hash_table_lookup(joiner->groups, &hash);

    if (group) {
        free(ranks);
    } else {
        group = g_memdup2(&(struct group){ranks, size, hash}, sizeof *group);
        g_hash_table_insert(joiner->groups, &group->hash, group);
    }
    return group;
}

/* A new array of `size` ranks: consecutive from `first`, or all `first` if that is negative. */
static int *create_rank_array(int size, int first)
{
    int *ranks = g_new(int, size);

    for (int i = 0; i < size; i++)
        ranks[i] = first < 0 ? first : first + i;
    return ranks;
}

static const struct context_record *find_world_record(const struct journal *journal)
{
    ARRAY_FOREACH (context, journal->contexts)
        if (context->record.origin == ORIGIN_WORLD && context->record.size)
            return &context->record;
    return NULL;
}

/*
 * Spawned ranks are numbered as they start, so those of one spawn are consecutive, unless another
 * spawn ran concurrently. Returns the number of journals that it assigned a world to.
 */
static size_t find_spawned_world(struct joiner *joiner, struct journal *first, size_t remaining)
{
    const struct context_record *world = find_world_record(first);
    int *ranks = create_rank_array(world->size, PEER_UNKNOWN);
    bool is_complete = (size_t)world->size <= remaining;

    for (int i = 0; is_complete && i < world->size; i++) {
        const struct context_record *other = find_world_record(&first[i]);

        is_complete = other && other->size == world->size && ranks[other->rank] == PEER_UNKNOWN;
        if (is_complete)
            ranks[other->rank] = first[i].rank->number;
    }
    if (!is_complete) {
        free(ranks);
        ranks = create_rank_array(world->size, PEER_UNKNOWN);
        ranks[world->rank] = first->rank->number;
        joiner->spawns_are_ordered = false;
    }
    const struct group *group = intern_group(joiner, ranks, world->size);
    size_t count = is_complete ? world->size : 1;
    *array_append(joiner->children) = group;
    *array_append(joiner->parents) = NULL;
    for (size_t i = 0; i < count; i++)
        first[i].world = group;
    return count;
}

static void find_worlds(struct joiner *joiner)
{
    size_t count = joiner->analysis->recording->rank_count, max_spawns = 0;
    const struct group *launched = NULL;

    joiner->spawns_are_ordered = true;
    for (size_t i = 0; i < count; i++) {
        struct journal *journal = &joiner->analysis->journals[i];
        const struct context_record *world = find_world_record(journal);

        if (world && journal->rank->metadata.spawned_as >= 0) {
            i += find_spawned_world(joiner, journal, count - i) - 1;
        } else if (world) {
            if (!launched || launched->size != world->size)
                launched = intern_group(joiner, create_rank_array(world->size, 0), world->size);
            journal->world = launched;
        }
    }
    /* The order of spawns is known only if one rank participated in all of them. */
    for (size_t i = 0; i < count; i++) {
        size_t spawns = 0;

        ARRAY_FOREACH (context, joiner->analysis->journals[i].contexts)
            spawns += context->record.origin == ORIGIN_SPAWN;
        joiner->spawns_are_ordered &= !spawns || spawns == joiner->children.count;
        max_spawns = MAX(max_spawns, spawns);
    }
    joiner->spawns_are_ordered &= max_spawns > 0;
}

static int decode_member(const struct journal *journal, const struct context *parent,
                         int64_t encoded)
{
    int64_t index = MEMBER_OF_PARENT - encoded;

    if (encoded >= 0)
        return journal->world && encoded < journal->world->size ? journal->world->ranks[encoded]
                                                                : PEER_UNKNOWN;
    if (index < 0 || !parent->local)
        return PEER_UNKNOWN;
    if (index < parent->local->size)
        return parent->local->ranks[index];
    index -= parent->local->size;
    return index < parent->remote->size ? parent->remote->ranks[index] : PEER_UNKNOWN;
}

static void expand_runs(struct joiner *joiner, const struct journal *journal,
                        struct context *context)
{
    const struct context_record *record = &context->record;
    const struct context *parent = &journal->contexts.items[record->parent];
    int *ranks = create_rank_array(record->size + record->remote_size, PEER_UNKNOWN), count = 0;

    for (const struct run_record *run = context->runs; run < context->runs + context->run_count;
         run++)
        for (int64_t i = 0; i < run->count; i++)
            ranks[count++] = decode_member(journal, parent, run->first + i * run->stride);
    if (record->remote_size)
        context->remote =
            intern_group(joiner,
                         memcpy(create_rank_array(record->remote_size, 0), ranks + record->size,
                                record->remote_size * sizeof *ranks),
                         record->remote_size);
    context->local = intern_group(joiner, ranks, record->size);
    if (!record->remote_size)
        context->remote = context->local;
}

static void find_members(struct joiner *joiner, const struct journal *journal,
                         struct context *context, uint32_t *spawns)
{
    const struct context *parent = &journal->contexts.items[context->record.parent];
    enum context_origin origin = context->record.origin;

    if (origin == ORIGIN_WORLD) {
        context->local = context->remote = journal->world;
    } else if (origin >= ORIGIN_COPY) {
        context->local = parent->local;
        context->remote = parent->remote;
    } else {
        expand_runs(joiner, journal, context);
    }
    if (origin == ORIGIN_SPAWN && joiner->spawns_are_ordered) {
        joiner->parents.items[*spawns] = context->local;
        context->remote = joiner->children.items[(*spawns)++];
    }
    for (uint32_t i = 0; origin == ORIGIN_PARENT && i < joiner->children.count; i++)
        if (joiner->children.items[i] == journal->world && joiner->parents.items[i])
            context->remote = joiner->parents.items[i];
}

static uint64_t hash_context_identity(const struct journal *journal, const struct context *context)
{
    const struct context_record *record = &context->record;
    uint32_t origin = record->origin == ORIGIN_PARENT ? ORIGIN_SPAWN : record->origin;
    bool has_common_parent = origin == ORIGIN_DERIVED || origin >= ORIGIN_COPY;
    uint64_t hash = journal_hash(context->local->hash + context->remote->hash, origin);

    if (has_common_parent)
        hash = journal_hash(hash, journal->contexts.items[record->parent].shared);
    return origin == ORIGIN_WORLD ? hash : journal_hash(hash, record->tag);
}

static char *format_default_name(const struct context *context)
{
    static const char *const fixed[ORIGIN_COUNT] = {[ORIGIN_WORLD] = "MPI_COMM_WORLD",
                                                    [ORIGIN_SELF] = "MPI_COMM_SELF",
                                                    [ORIGIN_PARENT] = "MPI_COMM_PARENT"};
    enum context_origin origin = context->record.origin;

    if (fixed[origin])
        return g_strdup(fixed[origin]);
    if (origin == ORIGIN_WINDOW)
        return g_strdup_printf("window %u", context->shared);
    return g_strdup_printf(origin == ORIGIN_FILE ? "file %u" : "communicator %u", context->shared);
}

static void join_journal(struct joiner *joiner, struct journal *journal)
{
    struct analysis *analysis = joiner->analysis;
    g_autoptr(GHashTable) seen = NULL;
    uint32_t spawns = 0;

    for (uint32_t i = 1; i < journal->contexts.count; i++) {
        struct context *context = &journal->contexts.items[i];

        find_members(joiner, journal, context, &spawns);
        if (!context->local)
            continue;
        uint64_t key = hash_context_identity(journal, context);
        key = journal_hash(key, int_map_increment(&seen, key));
        context->shared = int_map_get(joiner->shared_numbers, key);
        if (!context->shared) {
            context->shared = int_map_set(&joiner->shared_numbers, key, analysis->contexts.count);
            *array_append(analysis->contexts) = (pairs){0};
        }
        *array_append(analysis->contexts.items[context->shared]) =
            (struct pair){journal->rank->number, i};
        if (!context->name)
            context->name = format_default_name(context);
    }
}

void contexts_join(struct analysis *analysis)
{
    struct joiner joiner = {analysis, .groups = g_hash_table_new(g_int64_hash, g_int64_equal)};

    *array_append(analysis->contexts) = (pairs){0};
    find_worlds(&joiner);
    for (size_t i = 0; i < analysis->recording->rank_count; i++)
        join_journal(&joiner, &analysis->journals[i]);
    g_hash_table_unref(joiner.groups);
    g_clear_pointer(&joiner.shared_numbers, g_hash_table_unref);
    array_free(joiner.children);
    array_free(joiner.parents);
}

struct context *find_context_view(const struct analysis *analysis, uint32_t shared, int rank)
{
    const struct pair *view = find_pair(&analysis->contexts.items[shared], rank);

    return view ? &find_journal(analysis, rank)->contexts.items[view->value] : NULL;
}

int translate_peer(const struct context *context, int peer)
{
    if (peer < 0)
        return peer >= PEER_ROOT ? peer : PEER_INVALID;
    if (!context->remote)
        return PEER_UNKNOWN;
    return peer < context->remote->size ? context->remote->ranks[peer] : PEER_INVALID;
}
