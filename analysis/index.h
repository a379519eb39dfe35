/*
 * The index of each journal. Records stay in the mapped file, and the index holds their offsets, in
 * 8-byte words. Arrays of objects that a journal numbers from 1 have an unused element 0.
 */
#pragma once

#include "analysis/analysis.h"
#include "analysis/containers.h"
#include "recording/journal_progress.h"

struct call_entry {
    uint32_t begin, end; /* end is 0 if it never returned */
    uint32_t first;      /* its transfers extend from this index to the next call's `first` */
};

/* The transfers in one direction between a rank and one peer, in one context. */
struct route {
    uint32_t context;
    int peer; /* a rank in that context, or a PEER_ value */
    bool sends;
    /* For partitioned transfers, the request's number among those with this route and tag. */
    uint32_t partitioned_request;
};

static inline uint64_t make_route_key(struct route route)
{
    uint64_t key =
        (uint64_t)route.context << 33 | (uint64_t)route.sends << 32 | (uint32_t)route.peer;

    return route.partitioned_request ? journal_hash(journal_hash(0, key), route.partitioned_request)
                                     : key;
}

enum { DONE_BY_OWN_CALL = INT32_MAX, MAX_ROUTES = 1 << 24 };

struct transfer_entry {
    uint32_t route : 24, direction : 2;
    uint32_t queued : 1;      /* it has a position in its channel */
    uint32_t cancelling : 1;  /* MPI_Cancel was called */
    uint32_t cancelled : 1;   /* and succeeded */
    uint32_t linked : 1;      /* it has an entry in journal->links */
    uint32_t matched : 1;     /* a receive of a message that a matched probe dequeued */
    uint32_t has_message : 1; /* a receive or probe that has matched a message */
    int tag;
    uint32_t done; /* an index in journal->completions, DONE_BY_OWN_CALL, or 0 */
};

struct completion {
    uint32_t transfer, call, offset;
};

struct pair {
    uint32_t key, value;
};
typedef ARRAY(struct pair) pairs;

struct site {
    const struct site_record *record;
    uint32_t frames;
    uint64_t name_hash; /* equal for a function and its large-count variant */
    bool status_is_unset;
    struct stack stack;       /* resolved on first use */
    uint64_t user_stack_hash; /* likewise */
};

struct group {
    int *ranks, size;
    uint64_t hash;
};

/* One member's view of a communicator, window or file. */
struct context {
    struct context_record record;
    const struct run_record *runs;
    uint32_t run_count;
    char *name;
    bool unordered;    /* its messages may overtake each other */
    pairs collectives; /* the number of each call, and a hash of what members must agree on */
    uint32_t created_by, freed_by; /* calls, or 0 */
    const struct topology_record *topology;

    /* Of a window: its one-sided calls, and all its other calls. */
    const struct window_record *window;
    ARRAY(uint32_t) accesses, synchronisations;

    uint32_t shared;
    const struct group *local, *remote; /* equal, unless it is an intercommunicator */
};

/* A call in progress when the rank terminated, or an empty poll with no later call. */
struct last_call {
    uint32_t number;
    /* Each operation's transfer, or 0 if it has none, and the call that created its request. */
    pairs awaited;
};

struct datatype {
    struct datatype_record bounds;
    uint32_t id;                       /* its index in journal->datatypes */
    uint32_t body_size;                /* of the name or blocks that follow `map` */
    const struct type_map_record *map; /* NULL if the journal has none */
    struct type_map *decoded;          /* on first use, by datatypes.c */
};

struct unlisted_entry {
    uint32_t offset, object_offset; /* of its RECORD_UNLISTED and RECORD_OBJECT; either may be 0 */
};

struct repeat {
    uint32_t call;
    uint64_t count;
};

/* A RECORD_EXTENSION. The reader checks only that `payload` has `size` bytes. */
struct extension {
    uint32_t type, offset;
    const void *payload;
    size_t size;
    int thread;
    uint32_t open_call; /* the thread's innermost call in progress, or 0 */
    uint32_t last_call; /* the last call that any thread had begun, or 0 */
};

struct journal {
    struct rank *rank;
    char *path;
    const uint64_t *words; /* NULL if the rank has no journal */
    char *error;           /* why its journal cannot be read, in which case the index is empty */
    uint32_t length;

    ARRAY(struct call_entry) calls;
    ARRAY(struct transfer_entry) transfers;
    ARRAY(struct completion) completions;
    ARRAY(struct route) routes;
    ARRAY(struct site) sites;
    ARRAY(struct context) contexts;
    ARRAY(const struct module_record *) modules;
    ARRAY(struct datatype) datatypes;
    ARRAY(uint32_t) layouts; /* offsets */
    ARRAY(struct unlisted_entry) unlisted_calls;
    ARRAY(struct extension) extensions;
    ARRAY(struct repeat) repeats;
    ARRAY(struct last_call) last_calls;
    pairs threads; /* an offset, and the thread that writes from that offset */
    pairs groups;  /* a call, and the offset of its RECORD_GROUP */
    /* A transfer, and the call that prepared it, or its counterpart in a matched probe. */
    pairs links;
    GHashTable *route_numbers, *long_channel_numbers;
    ARRAY(struct channel) long_channels; /* not shared, so that each rank can have a thread */

    /* The requests that were never freed: the call that created each, and its last start or 0. */
    pairs live_requests;
    /* From a request's creating call. Completions are listed only if it has no transfer. */
    GHashTable *request_completions, *request_frees;
    /* From a partitioned send's transfer. */
    GHashTable *ready_partition_counts, *last_ready_calls;

    uint32_t *order;            /* the queued transfers, by route, tag and number */
    uint32_t *route_ends;       /* the end index of each route in `order` */
    ARRAY(uint32_t) unresolved; /* receives that may or may not have consumed a message */
    /* Without these, no channel needs a pass over its transfers. */
    bool has_incomplete_cancel, has_undelivered_receive;

    bool concurrent;      /* MPI_THREAD_MULTIPLE, and several threads */
    uint32_t finalize;    /* the last MPI_Finalize call */
    uint32_t exit_offset; /* of the first RECORD_EXIT */
    double exit_time;     /* by the rank's own clock, or 0 */
    /* The call in which MPI first began to abort the job. Some libraries then return from it. */
    uint32_t fatal_call;
    const struct group *world;

    struct snapshots *snapshots; /* read on first use */

    ARRAY(struct time_sample) samples;
    bool has_times;                                     /* the samples cover the whole journal */
    double started, termination_time, ended, last_poll; /* Unix time; last_poll is 0 if unknown */
};

struct analysis {
    struct recording *recording;
    struct journal *journals; /* parallel to recording->ranks */
    GHashTable *journal_numbers;
    ARRAY(pairs) contexts; /* each member's rank, ascending, and its own number for the context */
    GHashTable *module_cache,
        *frame_cache;          /* from a hash to a Dwfl_Module, or a GArray of frames */
    struct output_log *output; /* that of `output_journal` */
    const struct journal *output_journal;
    double epoch;
};

/* NULL for a rank that is not in the recording. */
struct journal *find_journal(const struct analysis *analysis, int rank);

/* reader.c: builds the index, except for `order`, shared contexts and times. */
bool journal_read(struct journal *journal, GError **error);
void journal_release_pages(const struct journal *journal);

/* contexts.c: identifies the contexts of different ranks that are the same object. */
void contexts_join(struct analysis *analysis);

/* A member's view of a shared context, or NULL. */
struct context *find_context_view(const struct analysis *analysis, uint32_t shared, int rank);

/* Translates `peer`, a rank in `context`, to a rank of the recording. */
int translate_peer(const struct context *context, int peer);

/* clock.c: times are Unix times in seconds. */
bool clock_read(struct journal *journal, GError **error);
double clock_get_time(const struct journal *journal, uint32_t offset);

/* analysis.c */
struct buffer make_buffer(const struct journal *journal, uint64_t address, int64_t count,
                          uint32_t datatype);
struct buffer decode_buffer(const struct journal *journal, const struct transfer_record *record);
struct transfer get_transfer_by_number(struct analysis *analysis, struct journal *journal,
                                       uint32_t number);

/* How often the persistent collective of `transfer` had been started before. */
uint32_t count_earlier_starts(const struct journal *journal, uint32_t transfer);

/* analysis_find_collective_call for `transfer` of `call`, or for `call` itself if that is 0. */
uint32_t find_collective_call(const struct analysis *analysis, const struct journal *journal,
                              uint32_t call, uint32_t transfer, int rank);

static inline struct record get_record(const struct journal *journal, uint32_t offset)
{
    return offset < journal->length ? *(const struct record *)&journal->words[offset]
                                    : (struct record){0};
}

static inline uint32_t get_next_offset(const struct journal *journal, uint32_t offset)
{
    return offset + count_record_words(get_record(journal, offset));
}

static inline const struct site *get_call_site(const struct journal *journal, uint32_t call)
{
    return &journal->sites.items[get_record(journal, journal->calls.items[call].begin).id];
}

static inline struct context *get_call_context(const struct journal *journal, uint32_t call)
{
    return &journal->contexts.items[get_record(journal, journal->calls.items[call].begin).value];
}

static inline uint32_t get_transfers_end(const struct journal *journal, uint32_t call)
{
    return call + 1 < journal->calls.count ? journal->calls.items[call + 1].first
                                           : journal->transfers.count;
}

static inline uint32_t find_transfer_call(const struct journal *journal, uint32_t transfer)
{
    return BISECT_NEAR(i, 1, journal->calls.count, transfer, journal->transfers.count,
                       journal->calls.items[i].first <= transfer) -
           1;
}

/* The lower bound of `key` in `list`, which is sorted by key. */
static inline uint32_t find_pair_index(const pairs *list, uint32_t key)
{
    return BISECT_NEAR(i, 0, list->count, key, list->count ? list->items[list->count - 1].key : 0,
                       list->items[i].key < key);
}

/* Keeps `list` sorted, though threads may add keys out of order. */
static inline void insert_pair(pairs *list, uint32_t key, uint32_t value)
{
    uint32_t index = find_pair_index(list, key);

    array_insert(*list, index, ((struct pair){key, value}));
}

/* Returns NULL if `key` is absent. */
static inline struct pair *find_pair(const pairs *list, uint32_t key)
{
    uint32_t i = find_pair_index(list, key);

    return i < list->count && list->items[i].key == key ? &list->items[i] : NULL;
}

static inline uint32_t get_transfer_link(const struct journal *journal, uint32_t number)
{
    return journal->transfers.items[number].linked ? find_pair(&journal->links, number)->value : 0;
}

/* The call that has the arguments of `transfer`, which `call` started. */
static inline uint32_t get_defining_call(const struct journal *journal, uint32_t call,
                                         uint32_t transfer)
{
    bool is_persistent = get_call_site(journal, call)->record->kind == KIND_START &&
                         journal->transfers.items[transfer].linked;

    return is_persistent ? get_transfer_link(journal, transfer) : call;
}

/* Whether the rank was executing its own code when it terminated. */
static inline bool is_outside_mpi(const struct journal *journal)
{
    return !journal->last_calls.count && !journal->finalize;
}

static inline int get_call_thread(const struct journal *journal, uint32_t call)
{
    uint32_t next = find_pair_index(&journal->threads, journal->calls.items[call].begin);

    return next ? (int)journal->threads.items[next - 1].value : 0;
}

/* A call's RECORD_SEND or RECORD_RECEIVE, or NULL. */
static inline const struct transfer_record *
find_transfer_record(const struct journal *journal, uint32_t call, enum record_type type)
{
    uint32_t offset = journal->calls.items[call].begin + 1;

    if (type == RECORD_RECEIVE && get_record(journal, offset).type == RECORD_SEND)
        offset = get_next_offset(journal, offset);
    return get_record(journal, offset).type == type ? (const void *)&journal->words[offset] : NULL;
}

/* The offset of a call's detail record of this `type`, or 0. `id` selects among RECORD_VALUE. */
static inline uint32_t find_call_detail(const struct journal *journal, uint32_t call,
                                        enum record_type type, uint32_t id)
{
    const uint32_t detail_types = 1 << RECORD_SEND | 1 << RECORD_RECEIVE | 1 << RECORD_VALUE |
                                  1 << RECORD_TARGET | 1 << RECORD_ARGUMENTS;

    for (uint32_t offset = journal->calls.items[call].begin + 1;;
         offset = get_next_offset(journal, offset)) {
        struct record record = get_record(journal, offset);

        if (!(detail_types >> record.type & 1))
            return 0;
        if (record.type == type && (type != RECORD_VALUE || record.id == id))
            return offset;
    }
}

/* Returns 0 if the call has no such value. */
static inline uint32_t get_call_value(const struct journal *journal, uint32_t call,
                                      enum value_type type)
{
    uint32_t offset = find_call_detail(journal, call, RECORD_VALUE, type);

    return offset ? get_record(journal, offset).value : 0;
}

/* The int at `index` in a call's RECORD_ARGUMENTS, or -1 if there is none. */
static inline int get_int_argument(const struct journal *journal, uint32_t call, uint32_t index)
{
    uint32_t offset = find_call_detail(journal, call, RECORD_ARGUMENTS, 0);

    return offset && index < get_record(journal, offset).value
               ? (int)journal->words[offset + 1 + index]
               : -1;
}

static inline bool is_call_to(const struct journal *journal, uint32_t call, const char *function)
{
    return strcmp(get_call_site(journal, call)->record->function, function) == 0;
}

static inline int64_t get_element_count(const struct transfer_record *record)
{
    return (int64_t)((uint64_t)record->count_high << 32 | record->count_low);
}

static inline int64_t get_byte_count(const struct journal *journal,
                                     const struct transfer_record *record)
{
    return (int64_t)((uint64_t)get_element_count(record) *
                     journal->datatypes.items[record->head.id].bounds.size);
}
