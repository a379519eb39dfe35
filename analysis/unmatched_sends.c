/* Finds the messages that were sent and never received, and the receives that nearly match them. */
#include "analysis/channels.h"
#include "analysis/findings.h"

/* The trailing sends of a channel that have no receive. */
struct surplus {
    struct journal *sender;
    const uint32_t *sends;
    uint32_t count;
};

typedef ARRAY(struct surplus) surplus_array;

struct unmatched_index {
    struct analysis *analysis;
    surplus_array *by_receiver; /* parallel to analysis->journals */
    GHashTable *assigned;       /* the addresses of receives that were assigned a send */
};

static void add_surpluses(struct unmatched_index *unmatched, struct journal *journal,
                          uint32_t route)
{
    struct analysis *analysis = unmatched->analysis;

    for (uint32_t index = journal->route_ends[route - 1]; index < journal->route_ends[route];) {
        struct channel channel = get_channel(analysis, journal, route,
                                             journal->transfers.items[journal->order[index]].tag);
        struct channel_end sends = channel.sends, receives = channel.receives;

        if (receives.journal && sends.count > receives.count)
            *array_append(unmatched->by_receiver[receives.journal - analysis->journals]) =
                (struct surplus){journal, sends.transfers + receives.count,
                                 sends.count - receives.count};
        index += sends.count;
    }
}

static struct surplus *find_matching_surplus(const struct unmatched_index *unmatched,
                                             const struct journal *journal, uint32_t receive)
{
    uint32_t context = journal->routes.items[journal->transfers.items[receive].route].context;

    ARRAY_FOREACH (surplus, unmatched->by_receiver[journal - unmatched->analysis->journals]) {
        if (!surplus->count)
            continue;
        const struct journal *sender = surplus->sender;
        const struct transfer_entry *send = &sender->transfers.items[*surplus->sends];
        const struct context *peer_view =
            &sender->contexts.items[sender->routes.items[send->route].context];

        if (peer_view->shared == journal->contexts.items[context].shared &&
            is_matching_receive(
                journal, receive,
                (struct route){context, peer_view->record.rank, false,
                               sender->routes.items[send->route].partitioned_request},
                send->tag))
            return surplus;
    }
    return NULL;
}

struct unmatched_index *find_unmatched_sends(struct analysis *analysis)
{
    struct unmatched_index *unmatched = g_new(struct unmatched_index, 1);
    size_t count = analysis->recording->rank_count;
    const struct journal *end = analysis->journals + count;

    *unmatched = (struct unmatched_index){analysis, .by_receiver = g_new0(surplus_array, count)};
    for (struct journal *journal = analysis->journals; journal < end; journal++)
        for (uint32_t route = 1; route < journal->routes.count; route++)
            if (journal->routes.items[route].sends)
                add_surpluses(unmatched, journal, route);
    /* Each incomplete wildcard receive is assumed to have consumed one matching send. */
    for (struct journal *journal = analysis->journals; journal < end; journal++) {
        ARRAY_FOREACH (receive, journal->unresolved) {
            struct surplus *surplus = find_matching_surplus(unmatched, journal, *receive);

            if (surplus) {
                surplus->sends++;
                surplus->count--;
                int_map_set(&unmatched->assigned, (uintptr_t)&journal->transfers.items[*receive],
                            true);
            }
        }
    }
    return unmatched;
}

bool has_pending_send(const struct unmatched_index *unmatched, const struct journal *journal,
                      uint32_t receive)
{
    return int_map_get(unmatched->assigned, (uintptr_t)&journal->transfers.items[receive]) ||
           find_matching_surplus(unmatched, journal, receive);
}

/* The field in which `send` and `receive` differ, if there is exactly one. */
static enum near_miss classify_near_miss(const struct transfer *send,
                                         const struct transfer *receive)
{
    bool differs[] = {
        [MISS_TAG] = receive->tag != TAG_ANY && receive->tag != send->tag,
        [MISS_COMMUNICATOR] = receive->context != send->context,
        [MISS_SOURCE] = receive->peer != PEER_ANY && receive->peer != send->call.rank,
        [MISS_DESTINATION] = receive->call.rank != send->peer,
    };
    enum near_miss miss = MISS_NONE;

    for (enum near_miss field = MISS_TAG; field <= MISS_DESTINATION; field++) {
        if (differs[field] && miss)
            return MISS_NONE;
        miss = differs[field] ? field : miss;
    }
    return miss == MISS_DESTINATION && receive->peer == PEER_ANY ? MISS_NONE : miss;
}

static struct unmatched_send describe_unmatched_send(struct analysis *analysis,
                                                     const struct surplus *surplus,
                                                     const struct findings *findings)
{
    struct transfer send = get_transfer_by_number(analysis, surplus->sender, *surplus->sends);
    struct unmatched_send entry = {send, .count = surplus->count};

    for (size_t i = 0; i < findings->count; i++) {
        const struct transfer *receive = &findings->rank_states[i].transfer;
        bool is_receive =
            receive->direction == DIRECTION_RECEIVE || receive->direction == DIRECTION_PROBE;
        enum near_miss miss = findings->rank_states[i].has_transfer && is_receive
                                  ? classify_near_miss(&send, receive)
                                  : MISS_NONE;

        if (miss && (!entry.miss || miss < entry.miss))
            entry = (struct unmatched_send){send, *receive, surplus->count, miss};
    }
    return entry;
}

void report_unmatched_sends(const struct unmatched_index *unmatched, struct findings *findings)
{
    enum { MAX_EXAMINED = 1024 }; /* for each receiver */

    for (size_t i = 0; i < findings->count; i++) {
        ARRAY_FOREACH (surplus, unmatched->by_receiver[i]) {
            findings->unmatched_send_count += surplus->count;
            if (!surplus->count || surplus - unmatched->by_receiver[i].items >= MAX_EXAMINED)
                continue;
            struct unmatched_send entry =
                describe_unmatched_send(unmatched->analysis, surplus, findings);
            /* Sorted by `miss`, with MISS_NONE last. */
            uint32_t index =
                BISECT(j, 0, findings->unmatched_sends.count,
                       findings->unmatched_sends.items[j].miss - 1U <= entry.miss - 1U);
            array_insert(findings->unmatched_sends, index, entry);
            findings->unmatched_sends.count -=
                findings->unmatched_sends.count > MAX_UNMATCHED_SENDS;
        }
    }
}
