/* Opens a job's journals, and decodes calls and transfers from them on demand. */
#include <malloc.h>
#include <unistd.h>

#include "analysis/channels.h"
#include "rr/recovery.h"

enum { READS_BETWEEN_RELEASES = 1 << 18, MMAP_THRESHOLD = 256 << 10 };

struct journal *find_journal(const struct analysis *analysis, int rank)
{
    if ((size_t)rank < analysis->recording->rank_count &&
        analysis->recording->ranks[rank].number == rank)
        return &analysis->journals[rank];
    uint32_t number = rank < 0 ? 0 : int_map_get(analysis->journal_numbers, rank);

    return number ? &analysis->journals[number - 1] : NULL;
}

static bool load_journal(struct journal *journal, struct rank *rank, GError **error)
{
    g_autoptr(GError) cause = NULL;

    /* A rank that never started has neither metadata nor a trace. */
    if (!rank_wait_and_load(rank, &cause) && access(rank->trace, F_OK) == 0)
        return set_error(error, "cannot read rank %d: %s.", rank->number, cause->message);
    recover_metadata(rank);
    *journal = (struct journal){rank, .path = g_build_filename(rank->trace, JOURNAL_FILE, NULL)};
    if (!journal_read(journal, error))
        return false;
    channels_sort(journal);
    return clock_read(journal, error);
}

/* An unreadable journal gets an empty index, so that the other ranks can be analysed. */
static void load_journal_or_error(struct journal *journal, struct rank *rank)
{
    g_autoptr(GError) error = NULL;

    if (load_journal(journal, rank, &error))
        return;
    *journal = (struct journal){rank, journal->path, .error = g_strdup(error->message)};
    journal_read(journal, NULL);
    channels_sort(journal);
    clock_read(journal, NULL);
}

struct analysis *analysis_open(struct recording *recording, GError **error)
{
    g_autofree struct journal *journals = g_new0(struct journal, recording->rank_count);
    struct analysis analysis = {.recording = recording};

    /* Large arrays then grow by mremap, and do not fragment the heap. */
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
    for (size_t i = 0; i < recording->rank_count; i++) {
        load_journal_or_error(&journals[i], &recording->ranks[i]);
        if (journals[i].error && rank_is_recording(journals[i].rank)) {
            set_error(error, "%s", journals[i].error);
            return NULL;
        }
        int_map_set(&analysis.journal_numbers, recording->ranks[i].number, i + 1);
        if (journals[i].started && (!analysis.epoch || journals[i].started < analysis.epoch))
            analysis.epoch = journals[i].started;
    }
    analysis.journals = g_steal_pointer(&journals);
    analysis.module_cache = g_hash_table_new(NULL, NULL);
    analysis.frame_cache = g_hash_table_new(NULL, NULL);
    contexts_join(&analysis);
    return g_memdup2(&analysis, sizeof analysis);
}

double analysis_get_epoch(const struct analysis *analysis)
{
    return analysis->epoch;
}

uint32_t analysis_get_call_count(const struct analysis *analysis, int rank)
{
    const struct journal *journal = find_journal(analysis, rank);

    return journal ? journal->calls.count - 1 : 0;
}

const char *analysis_get_journal_error(const struct analysis *analysis, int rank)
{
    const struct journal *journal = find_journal(analysis, rank);

    return journal ? journal->error : NULL;
}

bool analysis_check_call(const struct analysis *analysis, struct call_id id, GError **error)
{
    uint32_t count = analysis_get_call_count(analysis, id.rank);
    const char *journal_error = analysis_get_journal_error(analysis, id.rank);

    if (journal_error)
        return set_error(error, "the MPI calls of rank %d are unknown: %s", id.rank, journal_error);
    if (!count)
        return set_error(error, "rank %d has no journal of MPI calls.", id.rank);
    if (!id.number || id.number > count)
        return set_error(error, "rank %d has no call %u, only calls 1 to %u.", id.rank, id.number,
                         count);
    return true;
}

static struct journal *access_journal(struct analysis *analysis, struct call_id id)
{
    static _Thread_local uint32_t read_count;
    struct journal *journal = find_journal(analysis, id.rank);

    g_assert(journal && id.number && id.number < journal->calls.count);
    /* Mapped pages that have been read count as resident memory until they are released. */
    if (++read_count % READS_BETWEEN_RELEASES == 0)
        for (size_t i = 0; i < analysis->recording->rank_count; i++)
            journal_release_pages(&analysis->journals[i]);
    return journal;
}

struct buffer make_buffer(const struct journal *journal, uint64_t address, int64_t count,
                          uint32_t datatype)
{
    struct datatype *type = &journal->datatypes.items[datatype];

    return (struct buffer){
        .address = address,
        .count = count,
        .type_size = type->bounds.size,
        .extent = type->bounds.extent,
        .offset = type->bounds.true_offset,
        .type = datatype ? type : NULL,
    };
}

struct buffer decode_buffer(const struct journal *journal, const struct transfer_record *record)
{
    if (!record)
        return (struct buffer){0};
    if (record->address == ADDRESS_IN_PLACE)
        return (struct buffer){.in_place = true};
    return make_buffer(journal, record->address, get_element_count(record), record->head.id);
}

/* A call's completions follow its return. */
static uint32_t find_first_completion(const struct journal *journal, uint32_t call)
{
    return BISECT_NEAR(i, 1, journal->completions.count, call, journal->calls.count,
                       journal->completions.items[i].offset < journal->calls.items[call].end);
}

static void add_outcome(struct call *call, const struct journal *journal)
{
    uint32_t number = call->id.number, end = journal->calls.items[number].end;
    struct record after = get_record(journal, get_next_offset(journal, end));

    call->returned = true;
    call->empty = get_record(journal, end).id & RETURN_EMPTY;
    call->error = after.type == RECORD_VALUE ? (int)after.value : 0;
    if (call->kind == KIND_WAIT) {
        uint32_t i = find_first_completion(journal, number);

        while (i < journal->completions.count && journal->completions.items[i++].call == number)
            call->completions++;
    }
    if (!call->empty)
        return;
    uint32_t index = BISECT(i, 0, journal->repeats.count, journal->repeats.items[i].call < number);
    while (index < journal->repeats.count && journal->repeats.items[index].call == number)
        call->repeats += journal->repeats.items[index++].count;
}

struct call analysis_get_call(struct analysis *analysis, struct call_id id)
{
    const struct journal *journal = access_journal(analysis, id);
    const struct call_entry *entry = &journal->calls.items[id.number];
    const struct site *site = get_call_site(journal, id.number);
    const struct context *context = get_call_context(journal, id.number);
    const struct transfer_record *send = find_transfer_record(journal, id.number, RECORD_SEND);
    const struct transfer_record *receive =
        find_transfer_record(journal, id.number, RECORD_RECEIVE);
    struct call call = {
        .id = id,
        .function = site->record->function,
        .kind = site->record->kind,
        .traits = site->record->traits,
        .nonblocking = site->record->traits & NONBLOCKING,
        .polls = site->record->traits & POLLS,
        .thread = get_call_thread(journal, id.number),
        .communicator = context->name,
        .context = context->shared,
        .root = PEER_NONE,
        .send = decode_buffer(journal, send),
        .receive = decode_buffer(journal, receive),
        .site = site - journal->sites.items,
        .start = clock_get_time(journal, entry->begin) - analysis->epoch,
        .end =
            (entry->end ? clock_get_time(journal, entry->end) : journal->ended) - analysis->epoch,
        .transfers = get_transfers_end(journal, id.number) - entry->first,
    };

    if ((send || receive) && (site->record->traits & COLLECTIVE || call.kind > KIND_MANAGE))
        call.root = translate_peer(context, (int)(send ? send : receive)->head.value);
    if (call.root == PEER_ROOT)
        call.root = id.rank;
    if (entry->end)
        add_outcome(&call, journal);
    return call;
}

/* The status of a completed receive or probe, or NULL if it is not reliable. */
static const struct status_record *find_status(const struct journal *journal, uint32_t call,
                                               const struct transfer_entry *entry)
{
    uint32_t offset = journal->calls.items[call].end;

    if (!entry->done || entry->direction == DIRECTION_SEND)
        return NULL;
    if (entry->done != DONE_BY_OWN_CALL)
        offset = get_call_site(journal, call)->status_is_unset
                     ? 0
                     : journal->completions.items[entry->done].offset;
    else if (get_record(journal, offset).type != RECORD_RECEIVED)
        offset = 0;
    return offset ? (const void *)&journal->words[offset + 1] : NULL;
}

/* A matched probe is represented by its receive. */
static uint32_t get_match_at(struct channel_end end, uint32_t index)
{
    uint32_t number = end.transfers[index];
    const struct transfer_entry *entry = &end.journal->transfers.items[number];

    if (entry->direction == DIRECTION_PROBE && entry->linked)
        return get_transfer_link(end.journal, number);
    return number;
}

/* The record of a transfer's arguments, which for a persistent request is in an earlier call. */
static const struct transfer_record *find_arguments(const struct journal *journal, uint32_t call,
                                                    uint32_t number)
{
    const struct transfer_entry *entry = &journal->transfers.items[number];

    call = get_defining_call(journal, call, number);
    const struct transfer_record *receive = find_transfer_record(journal, call, RECORD_RECEIVE);
    if (entry->direction == DIRECTION_SEND ||
        (entry->direction == DIRECTION_COLLECTIVE && !receive))
        return find_transfer_record(journal, call, RECORD_SEND);
    return receive;
}

static void add_match(struct analysis *analysis, struct journal *journal, uint32_t number,
                      struct transfer *transfer, bool needs_size)
{
    struct match_range matches = find_matches(analysis, journal, number);
    const struct journal *other = matches.candidates.journal;

    transfer->pairing = matches.pairing;
    if (matches.pairing != PAIRING_EXACT)
        return;
    uint32_t match = get_match_at(matches.candidates, 0), call = find_transfer_call(other, match);
    transfer->match = (struct call_id){other->rank->number, call};
    transfer->match_index = match - other->calls.items[call].first;
    if (needs_size && find_arguments(other, call, match))
        transfer->bytes = get_byte_count(other, find_arguments(other, call, match));
}

static struct transfer decode_transfer(struct analysis *analysis, struct journal *journal,
                                       uint32_t call, uint32_t number)
{
    const struct transfer_entry *entry = &journal->transfers.items[number];
    const struct route *route = &journal->routes.items[entry->route];
    const struct context *context = &journal->contexts.items[route->context];
    const struct transfer_record *arguments = find_arguments(journal, call, number);
    const struct status_record *status = find_status(journal, call, entry);
    struct transfer transfer = {
        .call = {journal->rank->number, call},
        .index = number - journal->calls.items[call].first,
        .completed_by =
            entry->done == DONE_BY_OWN_CALL ? call : journal->completions.items[entry->done].call,
        .direction = entry->direction,
        .communicator = context->name,
        .context = context->shared,
        .peer = translate_peer(context, route->peer),
        .tag = entry->tag,
        .any_source = arguments && (int)arguments->head.value == PEER_ANY,
        .any_tag = arguments && arguments->tag == TAG_ANY,
        .cancelled = entry->cancelled,
        .bytes = arguments && !entry->cancelled ? get_byte_count(journal, arguments) : 0,
        .buffer = decode_buffer(journal, arguments),
    };

    if (entry->direction == DIRECTION_COLLECTIVE)
        return transfer;
    bool has_size = status && status->bytes >= 0;
    if (has_size)
        transfer.bytes = status->bytes;
    add_match(analysis, journal, number, &transfer, entry->has_message && !has_size);
    return transfer;
}

struct transfer get_transfer_by_number(struct analysis *analysis, struct journal *journal,
                                       uint32_t number)
{
    return decode_transfer(analysis, journal, find_transfer_call(journal, number), number);
}

struct transfer analysis_get_transfer(struct analysis *analysis, struct call_id id, uint32_t index)
{
    struct journal *journal = access_journal(analysis, id);
    uint32_t first = journal->calls.items[id.number].first;

    g_assert(index < get_transfers_end(journal, id.number) - first);
    return decode_transfer(analysis, journal, id.number, first + index);
}

struct transfer analysis_get_completion(struct analysis *analysis, struct call_id id,
                                        uint32_t index)
{
    struct journal *journal = access_journal(analysis, id);
    uint64_t position = (uint64_t)find_first_completion(journal, id.number) + index;

    g_assert(position < journal->completions.count &&
             journal->completions.items[position].call == id.number);
    return get_transfer_by_number(analysis, journal, journal->completions.items[position].transfer);
}

size_t analysis_get_candidates(struct analysis *analysis, const struct transfer *transfer,
                               struct transfer *candidates, size_t capacity)
{
    struct journal *journal = access_journal(analysis, transfer->call);
    uint32_t number = journal->calls.items[transfer->call.number].first + transfer->index;
    struct channel_end matches = find_matches(analysis, journal, number).candidates;

    for (uint32_t i = 0; i < MIN(capacity, matches.count); i++)
        candidates[i] = get_transfer_by_number(analysis, matches.journal, get_match_at(matches, i));
    return matches.count;
}

struct members analysis_get_members(const struct analysis *analysis, uint32_t context, int rank)
{
    const struct context *view =
        context < analysis->contexts.count ? find_context_view(analysis, context, rank) : NULL;

    if (!view)
        return (struct members){0};
    struct group remote = view->record.remote_size ? *view->remote : (struct group){0};
    return (struct members){view->local->ranks, view->local->size, remote.ranks, remote.size};
}

uint32_t count_earlier_starts(const struct journal *journal, uint32_t transfer)
{
    uint32_t count = 0, prepared = get_transfer_link(journal, transfer);

    ARRAY_FOREACH (link, journal->links)
        count += link->key < transfer && link->value == prepared &&
                 journal->transfers.items[link->key].direction == DIRECTION_COLLECTIVE;
    return count;
}

/* The MPI_Start call in `other` that corresponds to the persistent collective `transfer`. */
static uint32_t find_matching_start(const struct journal *own, uint32_t transfer,
                                    const struct journal *other, uint32_t prepared)
{
    uint32_t earlier_starts = count_earlier_starts(own, transfer);

    ARRAY_FOREACH (link, other->links)
        if (link->value == prepared &&
            other->transfers.items[link->key].direction == DIRECTION_COLLECTIVE &&
            !earlier_starts--)
            return find_transfer_call(other, link->key);
    return 0;
}

uint32_t find_collective_call(const struct analysis *analysis, const struct journal *journal,
                              uint32_t call, uint32_t transfer, int rank)
{
    uint32_t prepared = transfer ? get_transfer_link(journal, transfer) : 0;
    const struct context *own = get_call_context(journal, prepared ? prepared : call);
    const struct context *peer_view = find_context_view(analysis, own->shared, rank);
    const struct pair *found = find_pair(&own->collectives, prepared ? prepared : call);

    if (!found || !peer_view || found - own->collectives.items >= peer_view->collectives.count)
        return 0;
    call = peer_view->collectives.items[found - own->collectives.items].key;
    return prepared ? find_matching_start(journal, transfer, find_journal(analysis, rank), call)
                    : call;
}

struct call_id analysis_find_collective_call(struct analysis *analysis, struct call_id id, int rank)
{
    const struct journal *journal = access_journal(analysis, id);
    uint32_t transfer = journal->calls.items[id.number].first;
    uint32_t end = get_transfers_end(journal, id.number);

    while (transfer < end && journal->transfers.items[transfer].direction != DIRECTION_COLLECTIVE)
        transfer++;
    uint32_t number =
        find_collective_call(analysis, journal, id.number, transfer < end ? transfer : 0, rank);
    return (struct call_id){rank, number};
}
