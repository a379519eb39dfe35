/* Matches each kind of collective call across ranks, by counting the equal calls before it. */
#include "analysis/absent_ranks.h"

/* Argument indices. */
enum { CREATE_GROUP_TAG = 2, LOCAL_LEADER = 1, REMOTE_LEADER = 3, INTERCOMM_TAG = 4 };

/* Independent of the members' order, which differs between an intercommunicator's two sides. */
static uint64_t hash_group_call(const struct analysis *analysis, const struct journal *journal,
                                uint32_t call)
{
    rank_set members = analysis_get_group(analysis, (struct call_id){journal->rank->number, call});
    uint64_t hash = journal_hash(get_call_site(journal, call)->name_hash,
                                 get_call_context(journal, call)->shared);

    if (is_call_to(journal, call, "MPI_Comm_create_group"))
        hash = journal_hash(hash, get_int_argument(journal, call, CREATE_GROUP_TAG));
    ARRAY_FOREACH (rank, members)
        hash += journal_hash(journal_hash(0, *rank), 0);
    array_free(members);
    return hash;
}

static uint32_t count_group_calls(const struct analysis *analysis, const struct journal *journal,
                                  uint64_t hash)
{
    uint32_t count = 0;

    for (uint32_t i = 0; journal && i < journal->groups.count; i++)
        count += is_group_collective(journal, journal->groups.items[i].key) &&
                 hash_group_call(analysis, journal, journal->groups.items[i].key) == hash;
    return count;
}

static void add_absent_group_members(rank_set *absent, const struct analysis *analysis,
                                     const struct journal *journal, uint32_t call)
{
    rank_set members = analysis_get_group(analysis, (struct call_id){journal->rank->number, call});
    uint64_t hash = hash_group_call(analysis, journal, call);
    uint32_t count = count_group_calls(analysis, journal, hash);
    bool is_member = false;

    ARRAY_FOREACH (rank, members)
        is_member |= *rank == journal->rank->number;
    ARRAY_FOREACH (rank, members)
        if (is_member && count_group_calls(analysis, find_journal(analysis, *rank), hash) < count)
            *array_append(*absent) = *rank;
    array_free(members);
}

static void add_absent_members(rank_set *absent, const struct analysis *analysis,
                               const struct journal *journal, uint32_t call, uint32_t transfer)
{
    const struct context *context =
        get_call_context(journal, get_defining_call(journal, call, transfer));
    const struct group *groups[] = {context->local,
                                    context->record.remote_size ? context->remote : NULL};

    for (int side = 0; side < 2 && groups[side]; side++)
        for (int i = 0; i < groups[side]->size; i++)
            if (!find_collective_call(analysis, journal, call, transfer, groups[side]->ranks[i]))
                *array_append(*absent) = groups[side]->ranks[i];
}

/* The connection between the two leaders of an MPI_Intercomm_create. */
struct bridge {
    uint32_t context; /* 0 if the call is another one, or its rank is not the leader */
    int remote_leader, tag;
};

static struct bridge get_bridge(const struct journal *journal, uint32_t call)
{
    if (get_call_site(journal, call)->record->kind != KIND_MANAGE)
        return (struct bridge){0};
    uint32_t id = get_call_value(journal, call, VALUE_PEER_CONTEXT);

    if (!id || id >= journal->contexts.count ||
        get_int_argument(journal, call, LOCAL_LEADER) !=
            get_call_context(journal, call)->record.rank)
        return (struct bridge){0};
    const struct context *context = &journal->contexts.items[id];
    return (struct bridge){context->shared,
                           translate_peer(context, get_int_argument(journal, call, REMOTE_LEADER)),
                           get_int_argument(journal, call, INTERCOMM_TAG)};
}

static bool has_bridge(const struct journal *journal, uint32_t call, struct bridge expected)
{
    struct bridge bridge = get_bridge(journal, call);

    return memcmp(&bridge, &expected, sizeof bridge) == 0;
}

/* MPI_Intercomm_create also waits for the other group, which only the leaders' arguments name. */
static void add_absent_remote_members(rank_set *absent, const struct analysis *analysis,
                                      const struct journal *journal, uint32_t call)
{
    int rank = translate_peer(get_call_context(journal, call),
                              get_int_argument(journal, call, LOCAL_LEADER));
    const struct journal *leader = find_journal(analysis, rank);
    uint32_t leader_call = leader ? find_collective_call(analysis, journal, call, 0, rank) : 0,
             count = 0;
    struct bridge bridge = leader_call ? get_bridge(leader, leader_call) : (struct bridge){0};

    if (!bridge.context)
        return;
    for (uint32_t i = 1; i <= leader_call; i++)
        count += has_bridge(leader, i, bridge);
    const struct journal *remote = find_journal(analysis, bridge.remote_leader);
    for (uint32_t i = 1; remote && i < remote->calls.count; i++) {
        if (has_bridge(remote, i, (struct bridge){bridge.context, rank, bridge.tag}) && !--count) {
            add_absent_members(absent, analysis, remote, i, 0);
            return;
        }
    }
    *array_append(*absent) = bridge.remote_leader;
}

uint64_t get_collective_instance(const struct analysis *analysis, const struct journal *journal,
                                 uint32_t call, uint32_t transfer)
{
    const struct context *context = get_call_context(journal, call);
    uint32_t defining_call = get_defining_call(journal, call, transfer);
    const uint64_t unnumbered = UINT64_C(1) << 63;

    if (get_call_site(journal, call)->record->kind == KIND_FINALIZE)
        return (uintptr_t)journal->world | unnumbered;
    if (defining_call != call)
        return journal_hash(
                   journal_hash(0, get_collective_instance(analysis, journal, defining_call, 0)),
                   count_earlier_starts(journal, transfer)) |
               unnumbered;
    if (!is_group_collective(journal, call))
        return (uint64_t)context->shared << 32 | find_pair_index(&context->collectives, call);
    uint64_t hash = hash_group_call(analysis, journal, call);
    return journal_hash(hash, count_group_calls(analysis, journal, hash)) | unnumbered;
}

rank_set find_absent_ranks(const struct analysis *analysis, const struct journal *journal,
                           uint32_t call, uint32_t transfer)
{
    rank_set absent = {0};

    if (get_call_site(journal, call)->record->kind == KIND_FINALIZE) {
        for (int i = 0; journal->world && i < journal->world->size; i++) {
            const struct journal *other = find_journal(analysis, journal->world->ranks[i]);

            if (other && !other->finalize)
                *array_append(absent) = other->rank->number;
        }
    } else if (is_group_collective(journal, call)) {
        add_absent_group_members(&absent, analysis, journal, call);
    } else {
        add_absent_members(&absent, analysis, journal, call, transfer);
        if (is_call_to(journal, call, "MPI_Intercomm_create"))
            add_absent_remote_members(&absent, analysis, journal, call);
    }
    return absent;
}
