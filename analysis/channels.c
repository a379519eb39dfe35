/* Pairs sends with receives on demand: only their order is precomputed. */
#include "analysis/channels.h"

enum { RADIX_BITS = 11, MAX_SHORT_CHANNEL = 64 };

/* One pass of a radix sort: by route, or if `shift` is not negative by a digit of the tag. */
static uint32_t *run_radix_pass(struct journal *journal, uint32_t count, int shift)
{
    const struct transfer_entry *all = journal->transfers.items;
    uint32_t buckets = shift < 0 ? journal->routes.count : 1 << RADIX_BITS;
    uint32_t *next = g_new0(uint32_t, buckets + 1);
    uint32_t *old = journal->order, *sorted = g_new(uint32_t, count + 1);

#define BUCKET(i)                                                                                  \
    (shift < 0 ? all[old[i]].route : (uint32_t)all[old[i]].tag >> shift & (buckets - 1))
    for (uint32_t i = 0; i < count; i++)
        next[BUCKET(i) + 1]++;
    for (uint32_t i = 1; i < buckets; i++)
        next[i] += next[i - 1];
    for (uint32_t i = 0; i < count; i++)
        sorted[next[BUCKET(i)]++] = old[i];
#undef BUCKET
    free(old);
    journal->order = sorted;
    return next;
}

void channels_sort(struct journal *journal)
{
    uint32_t count = 0, tag_bits = 0;

    journal->order = g_new(uint32_t, journal->transfers.count);
    for (uint32_t i = 1; i < journal->transfers.count; i++) {
        struct transfer_entry *transfer = &journal->transfers.items[i];
        struct route route = journal->routes.items[transfer->route];
        bool is_unresolved = route.peer == PEER_ANY || transfer->tag == TAG_ANY ||
                             (transfer->cancelling && !transfer->done);

        if (transfer->queued && !route.sends && is_unresolved && route.peer >= PEER_ANY)
            *array_append(journal->unresolved) = i;
        if (route.peer < 0 || transfer->tag < 0 || (is_unresolved && !route.sends))
            transfer->queued = false;
        if (transfer->queued) {
            journal->order[count++] = i;
            tag_bits |= transfer->tag;
            journal->has_incomplete_cancel |= transfer->cancelling && !transfer->done;
            journal->has_undelivered_receive |= !route.sends && !transfer->has_message;
        }
    }
    for (int shift = 0; shift < 32 && tag_bits >> shift; shift += RADIX_BITS)
        free(run_radix_pass(journal, count, shift));
    journal->route_ends = run_radix_pass(journal, count, -1);
}

static struct channel_end find_channel_end(struct journal *journal, uint32_t route, int tag)
{
    const struct transfer_entry *all = journal->transfers.items;
    const uint32_t *order = journal->order;
    uint32_t low = route ? journal->route_ends[route - 1] : 0, high = journal->route_ends[route];

    low = BISECT(i, low, high, all[order[i]].tag < tag);
    if (high - low > MAX_SHORT_CHANNEL && all[order[low + MAX_SHORT_CHANNEL]].tag > tag)
        high = low + MAX_SHORT_CHANNEL;
    high = BISECT(i, low, high, all[order[i]].tag == tag);
    return (struct channel_end){journal, order + low, high - low};
}

bool is_matching_receive(const struct journal *journal, uint32_t receive, struct route route,
                         int tag)
{
    const struct transfer_entry *entry = &journal->transfers.items[receive];
    struct route own = journal->routes.items[entry->route];

    return own.context == route.context && own.partitioned_request == route.partitioned_request &&
           (own.peer == PEER_ANY || own.peer == route.peer) &&
           (entry->tag == TAG_ANY || entry->tag == tag);
}

/* MPI does not order the calls of different threads, even if one clearly preceded the other. */
static bool is_unordered(struct channel_end end, bool sends)
{
    const struct journal *journal = end.journal;

    if (!end.count || !(journal->concurrent || journal->has_incomplete_cancel))
        return false;
    for (uint32_t i = 0; i < end.count; i++) {
        const struct transfer_entry *transfer = &journal->transfers.items[end.transfers[i]];

        if (sends && transfer->cancelling && !transfer->done)
            return true;
        if (journal->concurrent && i &&
            get_call_thread(journal, find_transfer_call(journal, end.transfers[i])) !=
                get_call_thread(journal, find_transfer_call(journal, *end.transfers)))
            return true;
    }
    return false;
}

static void summarize_channel(struct channel *channel, struct route receive_route, int tag)
{
    const struct journal *receiver = channel->receives.journal;

    channel->unordered =
        is_unordered(channel->sends, true) || is_unordered(channel->receives, false);
    if (!receiver)
        return;
    channel->delivered = channel->receives.count;
    for (uint32_t i = 0; receiver->has_undelivered_receive && i < channel->receives.count; i++)
        channel->delivered -=
            !receiver->transfers.items[channel->receives.transfers[i]].has_message;
    ARRAY_FOREACH (receive, receiver->unresolved)
        if (is_matching_receive(receiver, *receive, receive_route, tag) && !channel->unresolved++)
            channel->first_unresolved = *receive;
}

static struct channel build_channel(const struct analysis *analysis, struct journal *journal,
                                    uint32_t route, int tag)
{
    struct route own = journal->routes.items[route],
                 reverse = {.sends = !own.sends, .partitioned_request = own.partitioned_request};
    const struct context *context = &journal->contexts.items[own.context];
    int peer = translate_peer(context, own.peer);
    struct journal *other = find_journal(analysis, peer);
    struct channel_end local_end = find_channel_end(journal, route, tag), remote_end = {0};
    bool overtakes = context->unordered;

    if (other && other->words && context->shared) {
        const struct context *peer_view = find_context_view(analysis, context->shared, peer);

        reverse.context = peer_view ? peer_view - other->contexts.items : UINT32_MAX;
        reverse.peer = context->record.rank;
        uint32_t reverse_route = int_map_get(other->route_numbers, make_route_key(reverse));
        remote_end = find_channel_end(other, reverse_route, tag);
        overtakes |= peer_view && peer_view->unordered;
    }
    struct channel channel = {own.sends ? local_end : remote_end,
                              .receives = own.sends ? remote_end : local_end};
    summarize_channel(&channel, own.sends ? reverse : own, tag);
    channel.unordered |= overtakes && channel.sends.count > 1;
    return channel;
}

/* Only long channels are cached, since a program may use a distinct tag for each message. */
struct channel get_channel(struct analysis *analysis, struct journal *journal, uint32_t route,
                           int tag)
{
    uint64_t key = (uint64_t)route << 32 | (uint32_t)tag;
    uint32_t number = int_map_get(journal->long_channel_numbers, key);

    if (number)
        return journal->long_channels.items[number - 1];
    struct channel channel = build_channel(analysis, journal, route, tag);
    if (channel.sends.count + channel.receives.count > MAX_SHORT_CHANNEL) {
        *array_append(journal->long_channels) = channel;
        int_map_set(&journal->long_channel_numbers, key, journal->long_channels.count);
    }
    return channel;
}

static struct match_range make_match_range(struct channel_end end, uint32_t low, uint32_t high,
                                           bool is_exact)
{
    high = MIN(high, end.count);
    if (low >= high)
        return (struct match_range){.pairing = PAIRING_NONE};
    return (struct match_range){is_exact ? PAIRING_EXACT : PAIRING_AMBIGUOUS,
                                {end.journal, end.transfers + low, high - low}};
}

/*
 * The number of messages that incomplete wildcard receives may have consumed ahead of `receive`.
 * For a delivered receive, the channel's excess of sends limits it.
 */
static uint32_t get_slack_before(const struct channel *channel, uint32_t receive)
{
    if (!channel->unresolved || receive < channel->first_unresolved ||
        channel->sends.count < channel->delivered)
        return 0;
    bool delivered = channel->receives.journal->transfers.items[receive].has_message;
    return delivered ? MIN(channel->unresolved, channel->sends.count - channel->delivered)
                     : channel->unresolved;
}

static uint32_t find_position(struct channel_end end, uint32_t transfer)
{
    return BISECT_NEAR(i, 0, end.count, transfer, end.journal->transfers.count,
                       end.transfers[i] < transfer);
}

static struct match_range find_send_matches(const struct channel *channel, uint32_t send)
{
    struct channel_end receives = channel->receives;
    uint32_t position = find_position(channel->sends, send);

    if (channel->unordered && receives.count)
        return make_match_range(receives, 0, UINT32_MAX, false);
    uint32_t slack = position < receives.count
                         ? get_slack_before(channel, receives.transfers[position])
                         : channel->unresolved;
    struct match_range found =
        make_match_range(receives, position - MIN(position, slack), position + 1, !slack);
    if (found.pairing == PAIRING_NONE && slack)
        found.pairing = PAIRING_UNKNOWN;
    return found;
}

static struct match_range find_receive_matches(const struct channel *channel, uint32_t receive)
{
    const struct transfer_entry *entry = &channel->receives.journal->transfers.items[receive];
    uint32_t position = find_position(channel->receives, receive);
    uint32_t slack = get_slack_before(channel, receive);
    struct match_range found =
        make_match_range(channel->sends, position, position + slack + 1, !slack);

    if (channel->unordered) {
        bool can_match = entry->has_message || channel->sends.count > channel->delivered;
        found = make_match_range(channel->sends, 0, can_match ? UINT32_MAX : 0, false);
    }
    if (found.pairing == PAIRING_NONE && entry->has_message)
        found.pairing = PAIRING_UNKNOWN;
    return found;
}

struct match_range find_matches(struct analysis *analysis, struct journal *journal,
                                uint32_t transfer)
{
    if (journal->transfers.items[transfer].matched)
        transfer = get_transfer_link(journal, transfer);
    const struct transfer_entry *entry = &journal->transfers.items[transfer];
    struct route route = journal->routes.items[entry->route];
    bool is_plain_probe = entry->direction == DIRECTION_PROBE && entry->has_message &&
                          route.peer >= 0 && entry->tag >= 0;

    if (!entry->queued && !is_plain_probe) {
        uint32_t index =
            BISECT(i, 0, journal->unresolved.count, journal->unresolved.items[i] < transfer);
        bool is_unresolved =
            index < journal->unresolved.count && journal->unresolved.items[index] == transfer;

        return (struct match_range){.pairing = is_unresolved ? PAIRING_UNKNOWN : PAIRING_NONE};
    }
    struct channel channel = get_channel(analysis, journal, entry->route, entry->tag);
    if (!channel.sends.journal || !channel.receives.journal) {
        bool is_invalid =
            translate_peer(&journal->contexts.items[route.context], route.peer) == PEER_INVALID;

        return (struct match_range){.pairing = is_invalid ? PAIRING_NONE : PAIRING_UNKNOWN};
    }
    return route.sends ? find_send_matches(&channel, transfer)
                       : find_receive_matches(&channel, transfer);
}
