/* A buffer counts as pending only while the journal proves that its operation is incomplete. */
#include "analysis/check/pending.h"

#include "analysis/blocks.h"
#include "analysis/check/overlaps.h"
#include "analysis/collectives.h"
#include "analysis/one_sided.h"

enum { NULL_PAGE_SIZE = 4096 };

struct pending_entry {
    struct set_entry entry;
    uint32_t call;
    bool is_written;
    struct pending_entry *next; /* that has the same end call */
};

struct pending_buffers {
    struct checker *checker;
    const struct journal *journal;
    struct rank_samples *samples;
    struct buffer_set sets[2];      /* indexed by is_written */
    GHashTable *entries_by_end;     /* from a call to a list of struct pending_entry */
    ARRAY(struct buffer_use) uses;  /* of the current call */
    ARRAY(uint32_t) ambiguous_ends; /* ascending */
    uint64_t entry_count;
    uint8_t *site_shapes; /* for has_blocks */
};

static int compare_calls(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;

    return (left > right) - (left < right);
}

/*
 * Operations that complete immediately share one handle, so only the address of its variable
 * identifies such a request. Lists the calls that may have completed another request than the
 * journal's reader assumes: those that free one, or take a copy of a handle or a reused variable.
 */
static void list_ambiguous_ends(struct pending_buffers *pending)
{
    const struct journal *journal = pending->journal;
    g_autoptr(GHashTable) ends_by_variable = NULL;

    for (uint32_t call = 1; call < journal->calls.count; call++) {
        const struct site_record *site = get_call_site(journal, call)->record;
        const struct call_entry *entry = &journal->calls.items[call];

        if (site->kind == KIND_LOCAL && site->traits & FREES)
            *array_append(pending->ambiguous_ends) = call;
        if (!(site->traits & NONBLOCKING) || site->kind == KIND_START || !entry->end ||
            entry->first == get_transfers_end(journal, call))
            continue;
        struct record created = get_record(journal, get_next_offset(journal, entry->end));
        uint32_t done = journal->transfers.items[entry->first].done;

        if (created.type != RECORD_CREATED || !done || done == DONE_BY_OWN_CALL)
            continue;
        const struct completion *completion = &journal->completions.items[done];
        uint64_t variable = (uint64_t)created.id << 32 | created.value;

        if (site->kind != KIND_RECEIVE &&
            (get_record(journal, completion->offset).id != created.id ||
             int_map_get(ends_by_variable, variable) > call))
            *array_append(pending->ambiguous_ends) = completion->call;
        int_map_set(&ends_by_variable, variable, completion->call);
    }
    if (pending->ambiguous_ends.count)
        qsort(pending->ambiguous_ends.items, pending->ambiguous_ends.count, sizeof(uint32_t),
              compare_calls);
}

static void sample_windows(struct pending_buffers *pending)
{
    static struct datatype byte_type = {.bounds = {.size = 1, .extent = 1, .true_extent = 1}};
    const struct journal *journal = pending->journal;

    ARRAY_FOREACH (context, journal->contexts) {
        uint32_t call = context->created_by;

        if (!context->window || !context->window->base || !call ||
            !(is_call_to(journal, call, "MPI_Win_create") ||
              is_call_to(journal, call, "MPI_Win_create_c")))
            continue;
        struct buffer memory = {context->window->base, context->window->size, .type_size = 1,
                                .extent = 1, .type = &byte_type};
        struct buffer_use use = {memory, call, MAX(context->freed_by, call), .is_window = true};

        ARRAY_FOREACH (synchronisation, context->synchronisations)
            if (*synchronisation < use.end_call)
                use.last_synchronisation = *synchronisation;
        offer_sample(pending->samples, get_call_site(journal, call) - journal->sites.items, &use);
    }
}

struct pending_buffers *pending_buffers_new(struct checker *checker, const struct journal *journal,
                                            struct rank_samples *samples)
{
    struct pending_buffers *pending = g_new(struct pending_buffers, 1);

    *pending = (struct pending_buffers){checker, journal, samples,
                                        .entries_by_end = g_hash_table_new(NULL, NULL)};
    pending->site_shapes = g_new0(uint8_t, journal->sites.count);
    list_ambiguous_ends(pending);
    if (samples)
        sample_windows(pending);
    return pending;
}

void pending_buffers_free(struct pending_buffers *pending)
{
    buffer_set_clear(&pending->sets[false]);
    buffer_set_clear(&pending->sets[true]);
    g_hash_table_unref(pending->entries_by_end);
    array_free(pending->uses);
    array_free(pending->ambiguous_ends);
    g_free(pending->site_shapes);
    g_free(pending);
}

/* Joins `use` to the previous one if they are consecutive blocks of one array. */
static void append_use(struct pending_buffers *pending, struct buffer_use use, struct buffer buffer,
                       bool is_written)
{
    struct buffer_use *last =
        pending->uses.count ? &pending->uses.items[pending->uses.count - 1] : NULL;

    if (buffer.in_place || !buffer_get_size(&buffer))
        return;
    use.buffer = buffer;
    use.is_written = is_written;
    if (last && last->is_written == is_written && last->end_call == use.end_call &&
        last->buffer.type == buffer.type &&
        last->buffer.address + (uint64_t)last->buffer.count * buffer.extent == buffer.address &&
        get_call_site(pending->journal, use.call)->record->traits & COLLECTIVE)
        last->buffer.count += buffer.count;
    else
        *array_append(pending->uses) = use;
}

static void append_blocks(struct pending_buffers *pending, struct buffer_use use,
                          const struct call *definition, enum direction direction)
{
    struct buffer_blocks blocks =
        get_collective_blocks(pending->checker->analysis, definition->id, direction);

    ARRAY_FOREACH (block, blocks.list) {
        if (block->buffer.count < 0)
            report_error(pending->checker, FINDING_INVALID_ARGUMENT, definition->id,
                         "the count is negative: %ld", block->buffer.count);
        if (block->peer != PEER_NULL)
            append_use(pending, use, block->buffer, direction == DIRECTION_RECEIVE);
    }
    array_free(blocks.list);
}

/* Whether the buffers of `call` differ from those that its arguments describe directly. */
static bool has_blocks(struct pending_buffers *pending, const struct call *call)
{
    enum { HAS_NO_BLOCKS = 1, HAS_BLOCKS };
    uint8_t *cached = &pending->site_shapes[call->site];

    if (!*cached) {
        struct collective collective = describe_collective(call);

        *cached = collective.layout & ~LAYOUT_REDUCED || collective.operation == OPERATION_EXSCAN
                      ? HAS_BLOCKS
                      : HAS_NO_BLOCKS;
    }
    return *cached == HAS_BLOCKS;
}

/* `definition` is the call that has the arguments. */
static void append_operation(struct pending_buffers *pending, struct buffer_use use,
                             const struct call *definition)
{
    /* The program owns some of the partitions at any time, so only the bounds are checked. */
    if (definition->traits & PARTITIONED) {
        use.end_call = use.call;
        use.buffer = definition->send.count ? definition->send : definition->receive;
        if (pending->samples)
            offer_sample(pending->samples, definition->site, &use);
        return;
    }
    if (has_blocks(pending, definition)) {
        append_blocks(pending, use, definition, DIRECTION_SEND);
        append_blocks(pending, use, definition, DIRECTION_RECEIVE);
        return;
    }
    struct call_arguments arguments =
        analysis_get_arguments(pending->checker->analysis, definition->id);
    bool is_replaced =
        definition->kind == KIND_SENDRECV && strstr(definition->function, "_replace");

    if (arguments.destination != PEER_NULL && arguments.reduction != REDUCTION_NO_OP &&
        !is_replaced)
        append_use(pending, use, definition->send, false);
    if (arguments.source != PEER_NULL)
        append_use(pending, use, definition->receive, true);
}

static uint32_t find_end_call(const struct pending_buffers *pending, const struct call *call)
{
    const struct analysis *analysis = pending->checker->analysis;

    if (call->kind == KIND_ONE_SIDED && !call->nonblocking)
        return get_window_access(analysis, call->id).local_completion;
    /* list_ambiguous_ends covers only the requests that have transfers. */
    if (!call->nonblocking || !call->transfers)
        return 0;
    uint32_t end = analysis_get_request_info(analysis, call->id).completed_by;
    uint32_t index = BISECT(i, 0, pending->ambiguous_ends.count,
                            pending->ambiguous_ends.items[i] <= call->id.number);

    return call->kind != KIND_RECEIVE && index < pending->ambiguous_ends.count
               ? MIN(end, pending->ambiguous_ends.items[index])
               : end;
}

static void append_started_operations(struct pending_buffers *pending, const struct call *call)
{
    const struct journal *journal = pending->journal;
    uint32_t number = call->id.number;

    for (uint32_t i = journal->calls.items[number].first; i < get_transfers_end(journal, number);
         i++) {
        uint32_t done = journal->transfers.items[i].done;
        struct call definition = analysis_get_call(
            pending->checker->analysis,
            (struct call_id){call->id.rank, get_defining_call(journal, number, i)});
        uint32_t end = done == DONE_BY_OWN_CALL ? 0 : journal->completions.items[done].call;

        append_operation(pending, (struct buffer_use){.call = number, MAX(end, number)},
                         &definition);
    }
}

/* Programs discard messages by receiving them all into one buffer, in a loop. */
static bool is_repeated_receive(const struct journal *journal, const struct pending_entry *a,
                                const struct pending_entry *b)
{
    return a->is_written && b->is_written && a->call != b->call && a->entry.low == b->entry.low &&
           a->entry.high == b->entry.high &&
           get_call_site(journal, a->call) == get_call_site(journal, b->call);
}

static void check_against_set(struct pending_buffers *pending, const struct pending_entry *own,
                              bool is_set_written)
{
    const struct set_entry *candidates[MAX_CANDIDATES];
    size_t count = buffer_set_find(&pending->sets[is_set_written], &own->entry, candidates);
    int rank = pending->journal->rank->number;

    for (size_t i = 0; i < count; i++) {
        const struct pending_entry *other = (const void *)candidates[i];
        struct finding finding = {FINDING_BUFFER_OVERLAP, .call = {rank, own->call}};

        if (!have_common_byte(pending->checker, &own->entry.buffer, &other->entry.buffer))
            continue;
        finding.is_warning = is_repeated_receive(pending->journal, own, other);
        finding.related = (struct call_id){rank, other->call == own->call ? 0 : other->call};
        if (finding.related.number)
            report_finding(pending->checker, finding,
                           "the %s buffer overlaps the %s buffer of an incomplete operation",
                           own->is_written ? "receive" : "send",
                           is_set_written ? "receive" : "send");
        else if (own->is_written == is_set_written)
            report_finding(pending->checker, finding, "two blocks of the receive buffer overlap");
        else
            report_finding(pending->checker, finding, "the send and receive buffers overlap");
        return;
    }
}

/* `is_last` means that no later buffer belongs to the same call. */
static void check_use(struct pending_buffers *pending, const struct call *call,
                      const struct buffer_use *use, bool is_last)
{
    struct pending_entry own = {
        {use->buffer, .id = ++pending->entry_count}, use->call, .is_written = use->is_written};

    buffer_get_bounds(&use->buffer, &own.entry.low, &own.entry.high);
    if (!use->buffer.address && own.entry.low < NULL_PAGE_SIZE) {
        report_error(pending->checker, FINDING_INVALID_ARGUMENT, call->id,
                     "the buffer is a null pointer, and its count is %ld", use->buffer.count);
        return;
    }
    if (use->is_written && has_repeated_byte(pending->checker, &use->buffer))
        report_error(pending->checker, FINDING_BUFFER_OVERLAP, call->id,
                     "the datatype of the receive buffer includes some bytes twice");
    check_against_set(pending, &own, true);
    if (use->is_written)
        check_against_set(pending, &own, false);
    if (pending->samples)
        offer_sample(pending->samples, call->site, use);
    if (is_last && use->end_call == use->call)
        return;
    void *end = GUINT_TO_POINTER(MAX(use->end_call, use->call + 1));
    own.next = g_hash_table_lookup(pending->entries_by_end, end);
    struct pending_entry *copy = g_memdup2(&own, sizeof own);
    g_hash_table_insert(pending->entries_by_end, end, copy);
    buffer_set_add(&pending->sets[use->is_written], &copy->entry);
}

static void remove_completed(struct pending_buffers *pending, uint32_t call)
{
    void *list = NULL;

    g_hash_table_steal_extended(pending->entries_by_end, GUINT_TO_POINTER(call), NULL, &list);
    for (struct pending_entry *entry = list, *next; entry; entry = next) {
        next = entry->next;
        g_tree_remove(pending->sets[entry->is_written].entries, entry);
    }
}

void check_call_buffers(struct pending_buffers *pending, const struct call *call)
{
    uint32_t number = call->id.number;

    remove_completed(pending, number);
    pending->uses.count = 0;
    if (call->kind == KIND_START) {
        append_started_operations(pending, call);
    } else if (call->kind != KIND_PREPARE && (call->send.count || call->receive.count)) {
        uint32_t end = call->error ? 0 : find_end_call(pending, call);

        append_operation(pending, (struct buffer_use){.call = number, MAX(end, number)}, call);
    }
    for (uint32_t i = 0; i < pending->uses.count; i++)
        check_use(pending, call, &pending->uses.items[i], i + 1 == pending->uses.count);
}
