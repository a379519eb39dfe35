/* Validates one journal, and indexes it in a single pass. */
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/reader.h"
#include "recording/journal_file.h"

enum { MAX_RESIDENT_WORDS = 1 << 20 };

void journal_release_pages(const struct journal *journal)
{
    madvise((void *)journal->words, journal->length * sizeof(uint64_t), MADV_DONTNEED);
}

static uint32_t intern_route(struct journal *journal, struct route route)
{
    uint32_t number = int_map_get(journal->route_numbers, make_route_key(route));

    if (number)
        return number;
    *array_append(journal->routes) = route;
    return int_map_set(&journal->route_numbers, make_route_key(route), journal->routes.count - 1);
}

static void add_transfer(struct journal *journal, struct transfer_entry transfer, uint32_t link)
{
    if (link)
        *array_append(journal->links) = (struct pair){journal->transfers.count, link};
    transfer.linked = link != 0;
    *array_append(journal->transfers) = transfer;
}

/* Adds the transfers that the arguments of `call` describe. It may have prepared a request. */
static void start_transfers(struct reader *reader, uint32_t call, uint32_t link)
{
    struct journal *journal = reader->journal;
    const struct site_record *site = get_call_site(journal, call)->record;
    uint32_t context = get_call_context(journal, call) - journal->contexts.items;

    if (site->traits & COLLECTIVE) {
        uint32_t route = intern_route(journal, (struct route){context, .peer = PEER_NONE});

        add_transfer(journal, (struct transfer_entry){route, .direction = DIRECTION_COLLECTIVE},
                     link);
        return;
    }
    uint32_t partitioned_request =
        site->traits & PARTITIONED ? int_map_get(reader->partitioned_numbers, call) : 0;
    for (int sends = 1; sends >= 0; sends--) {
        const struct transfer_record *side =
            find_transfer_record(journal, call, sends ? RECORD_SEND : RECORD_RECEIVE);
        bool probes = site->kind == KIND_PROBE;

        if (!side)
            continue;
        struct transfer_entry transfer = {
            .route = intern_route(journal, (struct route){context, (int)side->head.value, sends,
                                                          partitioned_request}),
            .direction = sends    ? DIRECTION_SEND
                         : probes ? DIRECTION_PROBE
                                  : DIRECTION_RECEIVE,
            .queued = !probes || site->traits & MATCHES,
            .tag = MAX(side->tag, TAG_INVALID),
        };
        add_transfer(journal, transfer, link);
    }
}

static void index_collective(struct journal *journal, uint32_t call)
{
    const struct site *site = get_call_site(journal, call);
    const struct transfer_record *sides[] = {find_transfer_record(journal, call, RECORD_SEND),
                                             find_transfer_record(journal, call, RECORD_RECEIVE)};
    struct context *context = get_call_context(journal, call);
    uint64_t root = 0, bytes = 0;

    /* In an intercommunicator, the root argument and the sizes differ between the two groups. */
    for (int i = 0; i < 2 && !context->record.remote_size; i++) {
        if (!sides[i])
            continue;
        root = sides[i]->head.value;
        if (site->record->traits & UNIFORM && sides[i]->address != ADDRESS_IN_PLACE)
            bytes = get_byte_count(journal, sides[i]);
    }
    *array_append(context->collectives) =
        (struct pair){call, journal_hash(journal_hash(site->name_hash, root), bytes)};
}

/* Consumes the current call's RECORD_SEND and RECORD_RECEIVE, if present. */
static void read_transfer_records(struct reader *reader)
{
    const struct journal *journal = reader->journal;

    for (int type = RECORD_SEND; type <= RECORD_RECEIVE; type++) {
        struct record next = get_record(journal, get_next_offset(journal, reader->offset));

        if (next.type != type)
            continue;
        reader->offset = get_next_offset(journal, reader->offset);
        REQUIRE(reader, next.id < journal->datatypes.count &&
                            reader->offset + count_record_words(next) <= journal->length);
    }
}

/* Partitioned requests match in the order of their creation, and not that of their starts. */
static void number_partitioned_request(struct reader *reader, uint32_t context)
{
    const struct transfer_record *send =
        find_transfer_record(reader->journal, reader->call, RECORD_SEND);
    const struct transfer_record *side =
        send ? send : find_transfer_record(reader->journal, reader->call, RECORD_RECEIVE);

    if (!side)
        return;
    uint64_t key =
        make_route_key((struct route){context, (int)side->head.value, send, side->tag + 1U});
    int_map_set(&reader->partitioned_numbers, reader->call,
                int_map_increment(&reader->partitioned_counts, key));
}

static void index_context_call(struct reader *reader, const struct site_record *site, uint32_t id)
{
    struct context *context = &reader->journal->contexts.items[id];

    if (site->kind == KIND_ONE_SIDED)
        *array_append(context->accesses) = reader->call;
    else if (site->kind == KIND_WINDOW || context->record.origin == ORIGIN_WINDOW)
        *array_append(context->synchronisations) = reader->call;
    if (site->traits & FREES && id)
        context->freed_by = reader->call;
    if (site->traits & COLLECTIVE && id)
        index_collective(reader->journal, reader->call);
    if (site->traits & PARTITIONED)
        number_partitioned_request(reader, id);
}

static void read_call(struct reader *reader, struct record record)
{
    struct journal *journal = reader->journal;

    REQUIRE(reader, record.id && record.id < journal->sites.count &&
                        record.value < journal->contexts.count);
    const struct site_record *site = journal->sites.items[record.id].record;
    uint32_t call = reader->call = journal->calls.count;

    *array_append(journal->calls) =
        (struct call_entry){reader->offset, 0, journal->transfers.count};
    *array_append(reader->thread->open_calls) = call;
    read_transfer_records(reader);
    REQUIRE(reader, !reader->is_damaged);
    if (site->kind == KIND_ABORT && !journal->fatal_call)
        journal->fatal_call = call;
    if (site->kind == KIND_FINALIZE)
        journal->finalize = call;
    else if (journal->calls.items[journal->finalize].end)
        journal->finalize = 0; /* that was one of several sessions */
    if (site->kind >= KIND_PREPARE)
        index_context_call(reader, site, record.value);
    if (site->traits & COLLECTIVE ? site->traits & NONBLOCKING
                                  : site->kind >= KIND_SEND && site->kind <= KIND_PROBE)
        start_transfers(reader, call, 0);
}

/* Assigns the message that `probe` dequeued to `receive`, an MPI_Mrecv. */
static void assign_probed_message(struct journal *journal, uint32_t receive, uint32_t probe)
{
    struct transfer_entry *all = journal->transfers.items;

    if (all[probe].direction != DIRECTION_PROBE || !all[probe].linked || all[receive].linked)
        return;
    all[receive] =
        (struct transfer_entry){all[probe].route, DIRECTION_RECEIVE,   .linked = true,
                                .matched = true,  .has_message = true, .tag = all[probe].tag};
    find_pair(&journal->links, probe)->value = receive;
    *array_append(journal->links) = (struct pair){receive, probe};
}

static void add_ready_partitions(struct journal *journal, uint32_t call, uint32_t transfer)
{
    uint32_t count = get_int_argument(journal, call, 0);

    if (is_call_to(journal, call, "MPI_Pready"))
        count = 1;
    else if (is_call_to(journal, call, "MPI_Pready_range"))
        count = get_int_argument(journal, call, 1) - count + 1;
    int_map_set(&journal->ready_partition_counts, transfer,
                int_map_get(journal->ready_partition_counts, transfer) + count);
    int_map_set(&journal->last_ready_calls, transfer, call);
}

static void read_use(struct reader *reader, struct record name)
{
    struct journal *journal = reader->journal;
    const struct site_record *site = get_call_site(journal, reader->call)->record;

    REQUIRE(reader, reader->call == journal->calls.count - 1);
    if (site->kind == KIND_WAIT)
        return;
    struct request *request = requests_find(&reader->requests, name);
    if (!request)
        return;
    if (site->kind == KIND_START && request->persistent) {
        request->first = journal->transfers.count;
        start_transfers(reader, request->creating_call, request->creating_call);
        request->count = journal->transfers.count - request->first;
        request->active = true;
        request->starting_call = reader->call;
    }
    if (site->traits & PARTITIONED && request->active && request->count)
        add_ready_partitions(journal, reader->call, request->first);
    if (site->traits & FREES)
        int_map_set(&journal->request_frees, request->creating_call, reader->call);
    for (uint32_t i = 0; site->traits & CANCELS && request->active && i < request->count; i++)
        journal->transfers.items[request->first + i].cancelling = true;
    if (site->traits & MATCHED && request->count &&
        journal->calls.items[reader->call].first < journal->transfers.count)
        assign_probed_message(journal, journal->transfers.count - 1, request->first);
    if (site->traits & (FREES | MATCHED))
        requests_remove(&reader->requests, request);
}

/* `status` is NULL if there is no reliable one. */
static void complete_transfer(struct journal *journal, struct transfer_entry *transfer,
                              const struct status_record *status)
{
    struct route route = journal->routes.items[transfer->route];

    /* MPI libraries leave most of a send's status uninitialised. */
    if (status && transfer->cancelling && status->bytes == BYTES_CANCELLED) {
        transfer->cancelled = true;
        transfer->queued = false;
        return;
    }
    if (route.sends || transfer->direction == DIRECTION_COLLECTIVE)
        return;
    transfer->has_message = true;
    if (status && route.peer == PEER_ANY && status->source >= 0)
        transfer->route =
            intern_route(journal, (struct route){route.context, .peer = status->source});
    if (status && transfer->tag == TAG_ANY && status->tag >= 0)
        transfer->tag = status->tag;
}

static const struct status_record *get_current_status(const struct reader *reader)
{
    return (const void *)&reader->journal->words[reader->offset + 1];
}

static void read_return(struct reader *reader, struct record record)
{
    struct journal *journal = reader->journal;
    struct thread *thread = reader->thread;

    REQUIRE(reader, thread->open_calls.count);
    uint32_t call = reader->call = thread->open_calls.items[--thread->open_calls.count];
    struct call_entry *entry = &journal->calls.items[call];

    REQUIRE(reader, record.value == call || !record.value);
    entry->end = reader->offset;
    if (record.id & RETURN_EMPTY)
        *array_append(thread->polls) = reader->last_poll = call;
    else
        thread->polls.count = 0;
    for (uint32_t i = entry->first; i < get_transfers_end(journal, call); i++) {
        struct transfer_entry *transfer = &journal->transfers.items[i];

        if (record.id) {
            transfer->queued = false;
        } else if (!(get_call_site(journal, call)->record->traits & NONBLOCKING)) {
            transfer->done = DONE_BY_OWN_CALL;
            complete_transfer(journal, transfer,
                              record.type == RECORD_RECEIVED ? get_current_status(reader) : NULL);
        }
    }
}

static void read_created(struct reader *reader, struct record name)
{
    struct journal *journal = reader->journal;
    const struct site_record *site = get_call_site(journal, reader->call)->record;
    struct request *request = requests_add(&reader->requests, name);

    request->creating_call = request->starting_call = reader->call;
    request->first = journal->calls.items[reader->call].first;
    request->count = get_transfers_end(journal, reader->call) - request->first;
    request->persistent = site->kind == KIND_PREPARE;
    request->active = !request->persistent;
    if (site->kind != KIND_PROBE || !request->count ||
        journal->transfers.items[request->first].linked)
        return;

    /* A probe is linked to itself until its receive. Other threads may have added later links. */
    insert_pair(&journal->links, request->first, request->first);
    journal->transfers.items[request->first].linked = true;
}

static void read_completed(struct reader *reader, struct record name)
{
    struct journal *journal = reader->journal;
    struct request *request = requests_find(&reader->requests, name);

    if (!request || !request->active)
        return;
    if (!request->count)
        int_map_set(&journal->request_completions, request->creating_call, reader->call);
    bool has_status = !get_call_site(journal, request->creating_call)->status_is_unset;
    for (uint32_t i = request->first; i < request->first + request->count; i++) {
        struct transfer_entry *transfer = &journal->transfers.items[i];

        if (!transfer->done) {
            transfer->done = journal->completions.count;
            complete_transfer(journal, transfer, has_status ? get_current_status(reader) : NULL);
        }
        *array_append(journal->completions) = (struct completion){i, reader->call, reader->offset};
    }
    if (get_call_site(journal, reader->call)->record->traits & KEEPS_REQUEST)
        return;
    request->active = false;
    if (!request->persistent)
        requests_remove(&reader->requests, request);
}

static void add_repeats(struct journal *journal, uint32_t call, uint64_t count)
{
    /* Keeps them sorted by call, though threads may append them out of order. */
    uint32_t index = BISECT(i, 0, journal->repeats.count, journal->repeats.items[i].call <= call);

    array_insert(journal->repeats, index, ((struct repeat){call, count}));
}

static void read_thread(struct reader *reader, uint32_t number)
{
    if (number == reader->threads.count)
        *array_append(reader->threads) = (struct thread){0};
    REQUIRE(reader, number < reader->threads.count);
    reader->thread = &reader->threads.items[number];
    *array_append(reader->journal->threads) = (struct pair){reader->offset, number};
}

static void read_record(struct reader *reader, struct record record)
{
    struct journal *journal = reader->journal;
    struct thread *thread = reader->thread;

    REQUIRE(reader, count_record_words(record) <= journal->length - reader->offset);
    REQUIRE(reader, thread || record.type == RECORD_THREAD);
    switch (record.type) {
    case RECORD_CALL:
        read_call(reader, record);
        break;
    case RECORD_RETURN:
    case RECORD_RECEIVED:
        read_return(reader, record);
        break;
    case RECORD_USES:
        REQUIRE(reader, reader->call);
        read_use(reader, record);
        break;
    case RECORD_CREATED:
    case RECORD_COMPLETED:
        REQUIRE(reader, reader->call && journal->calls.items[reader->call].end);
        (record.type == RECORD_CREATED ? read_created : read_completed)(reader, record);
        break;
    case RECORD_VALUE:
        break;
    case RECORD_THREAD:
        read_thread(reader, record.value);
        break;
    case RECORD_REPEATS:
        if (thread->polls.count)
            add_repeats(journal, thread->polls.items[thread->polls.count - 1],
                        (uint64_t)record.id << 32 | record.value);
        break;
    case RECORD_UNORDERED:
        REQUIRE(reader, record.id < journal->contexts.count);
        journal->contexts.items[record.id].unordered = true;
        break;
    case RECORD_EXIT:
        REQUIRE(reader, record.id && record.id < journal->sites.count);
        if (!journal->exit_offset)
            journal->exit_offset = reader->offset;
        if (!journal->fatal_call)
            journal->fatal_call = get_open_call(thread);
        break;
    default:
        REQUIRE(reader, record.type >= RECORD_MODULE);
        read_definition(reader, record);
    }
}

static void add_awaited_request(struct last_call *call, const struct request *request)
{
    if (!request || (request->active && !request->count))
        *array_append(call->awaited) = (struct pair){0, request ? request->creating_call : 0};
    for (uint32_t i = 0; request && request->active && i < request->count; i++)
        *array_append(call->awaited) = (struct pair){request->first + i, request->creating_call};
}

static void add_last_call(struct reader *reader, uint32_t number)
{
    struct journal *journal = reader->journal;
    const struct site_record *site = get_call_site(journal, number)->record;
    uint32_t offset = journal->calls.items[number].begin + 1;
    struct last_call call = {.number = number};

    for (uint32_t i = journal->calls.items[number].first; i < get_transfers_end(journal, number);
         i++)
        *array_append(call.awaited) = (struct pair){i, number};
    /* The journal omits a long request list, so any live request may be in it. */
    if (site->traits & WAITS_FOR_ANY && get_record(journal, offset).type != RECORD_USES)
        ARRAY_FOREACH (request, reader->requests.all)
            if (request->next)
                add_awaited_request(&call, request);
    for (; (site->kind == KIND_WAIT || site->traits & POLLS) &&
           get_record(journal, offset).type == RECORD_USES;
         offset++)
        add_awaited_request(&call, requests_find(&reader->requests, get_record(journal, offset)));
    *array_append(journal->last_calls) = call;
}

static int compare_pairs(const void *a, const void *b)
{
    uint32_t first = ((const struct pair *)a)->key, second = ((const struct pair *)b)->key;

    return (first > second) - (first < second);
}

static void list_live_requests(const struct reader *reader)
{
    pairs *live = &reader->journal->live_requests;

    ARRAY_FOREACH (request, reader->requests.all)
        if (request->next)
            *array_append(*live) =
                (struct pair){request->creating_call, request->active ? request->starting_call : 0};
    if (live->count)
        qsort(live->items, live->count, sizeof *live->items, compare_pairs);
}

static void finish_index(struct reader *reader)
{
    struct journal *journal = reader->journal;
    uint64_t polls = ((const struct journal_header *)journal->words)->polls;

    list_live_requests(reader);
    if (polls >> CHECK_BITS && reader->last_poll)
        add_repeats(journal, reader->last_poll, polls >> CHECK_BITS);
    if (journal->fatal_call && journal->calls.items[journal->fatal_call].end)
        add_last_call(reader, journal->fatal_call);
    ARRAY_FOREACH (thread, reader->threads) {
        if (thread->open_calls.count)
            add_last_call(reader, get_open_call(thread));
        for (uint32_t i = 0; !thread->open_calls.count && i < thread->polls.count; i++)
            add_last_call(reader, thread->polls.items[i]);
    }
    ARRAY_FOREACH (context, journal->contexts)
        journal->concurrent |= context->record.origin == ORIGIN_WORLD && context->record.tag &&
                               reader->threads.count > 1;
}

static void clear_reader(struct reader *reader)
{
    ARRAY_FOREACH (thread, reader->threads) {
        array_free(thread->open_calls);
        array_free(thread->polls);
    }
    array_free(reader->threads);
    requests_free(&reader->requests);
    g_clear_pointer(&reader->partitioned_counts, g_hash_table_unref);
    g_clear_pointer(&reader->partitioned_numbers, g_hash_table_unref);
}

static bool map_file(struct journal *journal, int fd, GError **error)
{
    struct journal_header header;
    struct stat file;

    if (fstat(fd, &file) != 0)
        return set_error(error, "cannot read %s: %m.", journal->path);
    if (read(fd, &header, sizeof header) != sizeof header ||
        memcmp(header.magic, JOURNAL_MAGIC, sizeof header.magic) != 0 || !header.version)
        return set_error(error, "%s is damaged.", journal->path);
    if (header.version > JOURNAL_VERSION)
        return set_error(error, "%s has format %lu, and this rrmpi reads up to %d. Upgrade rrmpi.",
                         journal->path, header.version, JOURNAL_VERSION);
    uint64_t length = header.commit >> CHECK_BITS;
    if (length > INT32_MAX && file.st_size == JOURNAL_HEAD_SIZE)
        file.st_size = (off_t)(length * sizeof(uint64_t)); /* its segments were not joined */
    if (length < HEADER_WORDS || length > file.st_size / sizeof(uint64_t))
        return set_error(error, "%s is damaged: its size does not match the length in its header.",
                         journal->path);
    if (length > INT32_MAX)
        return set_error(error, "%s is longer than the 16 GiB that can be analysed.",
                         journal->path);
    journal->length = length;
    journal->words = mmap(NULL, length * sizeof(uint64_t), PROT_READ, MAP_PRIVATE, fd, 0);
    return journal->words != MAP_FAILED || set_error(error, "cannot read %s: %m.", journal->path);
}

static bool read_records(struct reader *reader, GError **error)
{
    struct journal *journal = reader->journal;
    const struct journal_header *header = (const void *)journal->words;
    uint64_t hash = 0;

    for (uint32_t hashed = HEADER_WORDS, released = 0; reader->offset < journal->length;) {
        read_record(reader, get_record(journal, reader->offset));
        if (reader->is_damaged)
            break;
        if (journal->routes.count > MAX_ROUTES)
            return set_error(error, "%s has too many pairs of communicator and peer to analyse.",
                             journal->path);
        for (reader->offset = get_next_offset(journal, reader->offset); hashed < reader->offset;
             hashed++)
            hash = journal_hash(hash, journal->words[hashed]);
        if (hashed - released > MAX_RESIDENT_WORDS) {
            journal_release_pages(journal);
            released = hashed;
        }
    }
    if (reader->is_damaged || header->commit != journal_pack_checked(journal->length, hash) ||
        header->polls != journal_pack_checked(header->polls >> CHECK_BITS, 0))
        return set_error(error, "%s is damaged.", journal->path);
    finish_index(reader);
    journal_release_pages(journal);
    return true;
}

bool journal_read(struct journal *journal, GError **error)
{
    struct reader reader = {.journal = journal, .offset = HEADER_WORDS};

    *array_append(journal->calls) = (struct call_entry){0};
    *array_append(journal->transfers) = (struct transfer_entry){0};
    *array_append(journal->completions) = (struct completion){0};
    *array_append(journal->routes) = (struct route){.peer = PEER_NONE};
    *array_append(journal->sites) = (struct site){0};
    *array_append(journal->contexts) = (struct context){0};
    *array_append(journal->modules) = NULL;
    *array_append(journal->datatypes) = (struct datatype){0};
    *array_append(journal->layouts) = 0;
    /* Only a rank that reached MPI_Init has a journal. */
    if (!journal->rank->metadata.mpi || journal->error)
        return true;
    int fd = journal_open_joined(journal->path, error);
    bool succeeded = fd >= 0 && map_file(journal, fd, error) && read_records(&reader, error);

    if (fd >= 0)
        close(fd);
    clear_reader(&reader);
    return succeeded;
}
