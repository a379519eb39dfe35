/* Finds the members of each new communicator, as ranks of the world or of its parent. */
#include "shim/pmpi/contexts.h"

#include <stdlib.h>

#include "shim/pmpi/groups.h"
#include "shim/pmpi/topologies.h"
#include "shim/pmpi/writer.h"

/* MPI_Init and each session have their own world group, valid until they are finalized. */
static struct world {
    struct world *next;
    mpi_word session, group;
} * worlds;

static uint32_t context_count;
static struct context_sizes *context_sizes; /* by id */

struct members {
    int *ranks;
    int count;
};

static int get_group_size(mpi_word group)
{
    int size = 0;

    if (group)
        NEXT(PMPI_Group_size)(group, &size);
    return size;
}

/* Sets `groups` to the local and remote group of `comm`, with 0 for an absent one. */
static void get_groups(mpi_word comm, mpi_word groups[2])
{
    int is_inter = 0;

    groups[0] = groups[1] = 0;
    if (!comm)
        return;
    NEXT(PMPI_Comm_group)(comm, &groups[0]);
    NEXT(PMPI_Comm_test_inter)(comm, &is_inter);
    if (is_inter)
        NEXT(PMPI_Comm_remote_group)(comm, &groups[1]);
}

static void free_groups(mpi_word groups[2])
{
    for (int i = 0; i < 2; i++)
        if (groups[i])
            NEXT(PMPI_Group_free)(&groups[i]);
}

/* Sets each MEMBER_UNKNOWN in `members` that has rank r in `target` to first + step * r. */
static bool translate_members(mpi_word group, int *members, mpi_word target, int first, int step)
{
    int size = get_group_size(group), count = 0, found_count = 0;
    int *ranks = shim_realloc_array(NULL, 2 * (size_t)size, sizeof *ranks),
        *translated = ranks + size;

    for (int rank = 0; rank < size; rank++)
        if (members[rank] == MEMBER_UNKNOWN)
            ranks[count++] = rank;
    if (target && count &&
        NEXT(PMPI_Group_translate_ranks)(group, count, ranks, target, translated) == 0)
        for (int i = 0; i < count; i++)
            if (translated[i] >= 0) {
                members[ranks[i]] = first + step * translated[i];
                found_count++;
            }
    free(ranks);
    return found_count == count;
}

/* Appends the members of `group`, as ranks of `base_group` or otherwise of `parent`. */
static int add_members(struct members *members, mpi_word group, mpi_word base_group,
                       mpi_word parent)
{
    int size = get_group_size(group);
    mpi_word parents[2];

    members->ranks =
        shim_realloc_array(members->ranks, members->count + size, sizeof *members->ranks);
    int *added = members->ranks + members->count;
    members->count += size;
    for (int i = 0; i < size; i++)
        added[i] = MEMBER_UNKNOWN;
    if (!translate_members(group, added, base_group, 0, 1)) {
        get_groups(parent, parents);
        translate_members(group, added, parents[0], MEMBER_OF_PARENT, -1);
        translate_members(group, added, parents[1], MEMBER_OF_PARENT - get_group_size(parents[0]),
                          -1);
        free_groups(parents);
    }
    return size;
}

/* Writes a record that ends with the run-length encoded `members`, and frees them. */
static void write_members(enum record_type type, uint32_t id, const void *fixed, size_t fixed_size,
                          struct members members)
{
    struct run_record *runs = shim_realloc_array(NULL, members.count, sizeof *runs);
    const int *ranks = members.ranks;
    size_t count = 0;

    for (int i = 0; i < members.count; i += runs[count++].count) {
        struct run_record *run = &runs[count];
        int stride = i + 1 < members.count ? ranks[i + 1] - ranks[i] : 0;

        *run = (struct run_record){ranks[i], stride, 1, 0};
        while (i + run->count < members.count &&
               ranks[i + run->count] == ranks[i + run->count - 1] + run->stride)
            run->count++;
    }
    write_definition(type, id, fixed, fixed_size, runs, count * sizeof *runs);
    free(runs);
    free(members.ranks);
}

static uint32_t define_context(struct context context, struct context_record record,
                               struct members members)
{
    writer_begin();
    context.info.id = ++context_count;
    if ((context_count & (context_count - 1)) == 0)
        context_sizes =
            shim_realloc_array(context_sizes, 2 * (size_t)context_count, sizeof *context_sizes);
    context_sizes[context_count] =
        record.origin >= ORIGIN_COPY && record.parent
            ? context_sizes[record.parent]
            : (struct context_sizes){record.size,
                                     record.remote_size ? record.remote_size : record.size, 0, 0};
    context.info.peer_count = context_sizes[context_count].remote;
    write_members(RECORD_CONTEXT, context.info.id, &record, sizeof record, members);
    handle_set(context.class, context.handle, context.info);
    writer_end();
    return context.info.id;
}

static void define_topology(uint32_t id, mpi_word comm)
{
    struct topology_record *topology = query_topology(comm);

    if (!topology)
        return;
    writer_begin();
    context_sizes[id].sources = topology->source_count;
    context_sizes[id].destinations = topology->destination_count;
    write_definition(RECORD_TOPOLOGY, id, topology, sizeof *topology, topology->ranks,
                     (topology->source_count + topology->destination_count) *
                         sizeof *topology->ranks);
    writer_end();
    free(topology);
}

static void define_window(uint32_t id, const struct pmpi_call *call)
{
    struct window_record window = {.size = -1, .displacement_unit = 1};

    if (has_arg(call, WINDOW_SIZE))
        window = (struct window_record){
            get_arg(call, ALLOCATED_BASE) ? *(const mpi_word *)get_pointer_arg(call, ALLOCATED_BASE)
                                          : get_arg(call, WINDOW_BASE),
            (int64_t)get_arg(call, WINDOW_SIZE), get_count_arg(call, DISPLACEMENT_UNIT)};
    writer_begin();
    write_definition(RECORD_WINDOW, id, &window, sizeof window, NULL, 0);
    writer_end();
}

static void define_comm(mpi_word comm, struct context_record record, mpi_word parent)
{
    struct members members = {0};
    mpi_word groups[2], world_group = worlds ? worlds->group : 0;

    if (comm == abi.comm_null)
        return;
    get_groups(comm, groups);
    NEXT(PMPI_Group_rank)(groups[0], &record.rank);
    record.size = add_members(&members, groups[0], world_group, parent);
    record.remote_size = add_members(&members, groups[1], world_group, parent);
    free_groups(groups);
    uint32_t id = define_context(
        (struct context){
            CLASS_COMM, comm, {.rank = record.rank, .is_inter = record.remote_size > 0}},
        record, members);
    if (record.origin == ORIGIN_DERIVED && !record.remote_size)
        define_topology(id, comm);
}

static mpi_word get_session(const struct pmpi_call *call)
{
    return get_arg(call, SESSION) ? abi_read_handle(get_pointer_arg(call, SESSION), 0) : 0;
}

void contexts_remove_world(const struct pmpi_call *call)
{
    struct world **link = &worlds;

    writer_begin();
    while (*link && (*link)->session != get_session(call))
        link = &(*link)->next;
    struct world *world = *link;
    if (world)
        *link = world->next;
    writer_end();
    if (world)
        NEXT(PMPI_Group_free)(&world->group);
    free(world);
}

void contexts_add_world(const struct pmpi_call *call)
{
    struct context_record world = {.origin = ORIGIN_WORLD};
    int level = abi.thread_multiple;
    mpi_word parent = 0, world_group = 0;

    if (has_arg(call, SESSION)) {
        NEXT(PMPI_Group_from_session_pset)(get_session(call), "mpi://WORLD", &world_group);
    } else {
        NEXT(PMPI_Comm_group)(abi.comm_world, &world_group);
        NEXT(PMPI_Query_thread)(&level);
    }
    if (!world_group)
        return;
    struct world *added = shim_realloc_array(NULL, 1, sizeof *added);
    writer_begin();
    *added = (struct world){worlds, get_session(call), world_group};
    worlds = added;
    writer_end();
    world.tag = level == abi.thread_multiple;
    writer.header->threaded = world.tag;
    world.size = get_group_size(world_group);
    NEXT(PMPI_Group_rank)(world_group, &world.rank);
    define_context((struct context){CLASS_COMM, abi.comm_world, {.rank = world.rank}}, world,
                   (struct members){0});
    if (has_arg(call, SESSION))
        return;
    define_comm(abi.comm_self, (struct context_record){.origin = ORIGIN_SELF}, 0);
    NEXT(PMPI_Comm_get_parent)(&parent);
    define_comm(parent, (struct context_record){.origin = ORIGIN_PARENT}, 0);
}

void context_write_name(const struct pmpi_call *call, uint32_t id)
{
    const char *name = get_pointer_arg(call, NAME);

    if (!name || !id)
        return;
    writer_begin();
    write_definition(RECORD_NAME, id, NULL, 0, name, strlen(name) + 1);
    writer_end();
}

static mpi_word get_new_handle(const struct pmpi_call *call, enum role role)
{
    const void *variable = get_pointer_arg(call, role);

    return role == NEW_FILE ? *(const mpi_word *)variable : abi_read_handle(variable, 0);
}

static void write_hints(const struct pmpi_call *call, mpi_word comm)
{
    char value[sizeof "false"] = "";
    mpi_word info = 0;
    int is_set = 0;

    if (has_arg(call, COPIED) || has_arg(call, NEW_COMM))
        comm = get_new_handle(call, has_arg(call, COPIED) ? COPIED : NEW_COMM);
    if (comm == abi.comm_null || NEXT(PMPI_Comm_get_info)(comm, &info) != 0)
        return;
    NEXT(PMPI_Info_get)(info, "mpi_assert_allow_overtaking", sizeof value - 1, value, &is_set);
    NEXT(PMPI_Info_free)(&info);
    if (!is_set || strcmp(value, "true") != 0)
        return;
    writer_begin();
    write_record(RECORD_UNORDERED, handle_find(CLASS_COMM, comm).id, 0);
    writer_end();
}

void contexts_update(const struct pmpi_call *call, const struct context *parent)
{
    static const struct {
        enum role role;
        enum context_origin origin;
        enum handle_class class;
    } outputs[] = {
        {NEW_COMM, ORIGIN_DERIVED, CLASS_COMM},    {JOINED, ORIGIN_JOINED, CLASS_COMM},
        {SPAWNED, ORIGIN_SPAWN, CLASS_COMM},       {COPIED, ORIGIN_COPY, CLASS_COMM},
        {NEW_WINDOW, ORIGIN_WINDOW, CLASS_WINDOW}, {NEW_FILE, ORIGIN_FILE, CLASS_FILE},
    };

    for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++) {
        if (!has_arg(call, outputs[i].role))
            continue;
        struct context created = {outputs[i].class, get_new_handle(call, outputs[i].role),
                                  parent->info};
        struct context_record record = {
            .origin = outputs[i].origin,
            .parent = parent->info.id,
            .tag = journal_hash_text(get_int_arg(call, NEW_TAG),
                                     get_pointer_arg(call, NEW_STRING_TAG))};

        /* A copy needs no queries, and MPI_Comm_idup's result must not be queried yet. */
        if (record.origin < ORIGIN_COPY) {
            define_comm(created.handle, record, parent->handle);
            continue;
        }
        uint32_t id = define_context(created, record, (struct members){0});
        context_write_name(call, id);
        if (record.origin == ORIGIN_WINDOW)
            define_window(id, call);
    }
    if (has_arg(call, HINTS))
        write_hints(call, parent->handle);
    if (call->function->traits & FREES) {
        writer_begin();
        /* The library may already have reused the handle for another thread. */
        if (handle_find(parent->class, parent->handle).id == parent->info.id)
            handle_set(parent->class, parent->handle, (struct handle_info){0});
        writer_end();
    }
}

void context_write_groups(const struct pmpi_call *call, const struct context *context)
{
    struct members members = {0};
    mpi_word own_groups[2] = {0}, world_group = worlds ? worlds->group : 0;

    if (context->class && !context->info.id)
        return;
    if (context->class == CLASS_WINDOW)
        NEXT(PMPI_Win_get_group)(context->handle, &own_groups[0]);
    else
        get_groups(context->handle, own_groups);
    for (int i = 0; i < 2; i++) {
        mpi_word group = abi_get_handle(get_arg(call, i ? REMOTE_GROUP : GROUP));

        if (abi_is_valid_handle(group, abi.group_null))
            add_members(&members, group, context->class ? own_groups[0] : world_group, 0);
    }
    free_groups(own_groups);
    writer_begin();
    write_members(RECORD_GROUP, 0, NULL, 0, members);
    writer_end();
}

struct context_sizes get_context_sizes(uint32_t id)
{
    return context_sizes[id];
}
