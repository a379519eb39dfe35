/* Finds a call's partners from the pairing of its messages, or from its collective's members. */
#include "analysis/partners.h"

enum { MAX_CANDIDATES = 64 };

static void add_partner(struct partners *partners, struct call_id id)
{
    if (!id.number)
        return;
    partners->calls = g_renew(struct call_id, partners->calls, partners->count + 1);
    partners->calls[partners->count++] = id;
}

static void add_members(struct analysis *analysis, struct partners *partners, struct call_id id,
                        enum direction side)
{
    struct call call = analysis_get_call(analysis, id);
    struct collective collective = describe_collective(&call);
    bool receives = side == DIRECTION_RECEIVE;
    bool only_with_root = receives ? collective.from_root : collective.to_root;
    bool only_by_root = receives ? collective.to_root : collective.from_root;

    if (only_by_root ? call.root != id.rank : only_with_root && call.root == id.rank)
        return;
    partners->communicates = true;
    if (!call.context)
        return;
    struct members members = analysis_get_members(analysis, call.context, id.rank);
    const int *ranks = members.remote_size ? members.remote : members.ranks;
    for (int i = 0; i < (members.remote_size ? members.remote_size : members.size); i++)
        if (ranks[i] >= 0 && ranks[i] != id.rank && (!only_with_root || ranks[i] == call.root))
            add_partner(partners, analysis_find_collective_call(analysis, id, ranks[i]));
}

static void add_matches(struct analysis *analysis, struct partners *partners,
                        const struct transfer *transfer)
{
    struct transfer candidates[MAX_CANDIDATES];

    partners->communicates = true;
    if (transfer->pairing == PAIRING_EXACT)
        add_partner(partners, transfer->match);
    if (transfer->pairing != PAIRING_AMBIGUOUS)
        return;
    size_t count =
        analysis_get_candidates(analysis, transfer, candidates, G_N_ELEMENTS(candidates));
    partners->ambiguous = true;
    for (size_t i = 0; i < MIN(count, MAX_CANDIDATES); i++)
        add_partner(partners, candidates[i].call);
}

struct partners find_partner_calls(struct analysis *analysis, struct call_id id,
                                   enum direction side)
{
    struct call call = analysis_get_call(analysis, id);
    struct partners partners = {0};

    if (call.kind == KIND_COLLECTIVE && !call.transfers)
        add_members(analysis, &partners, id, side);
    for (uint32_t i = 0; i < count_transfers(&call); i++) {
        struct transfer transfer = get_transfer_at(analysis, &call, i);

        if (transfer.direction == DIRECTION_COLLECTIVE)
            add_members(analysis, &partners, transfer.call, side);
        else if ((transfer.direction == DIRECTION_SEND) == (side == DIRECTION_SEND))
            add_matches(analysis, &partners, &transfer);
    }
    return partners;
}
