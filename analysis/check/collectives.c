/* Compares the members' calls of each collective: function, root, operation and data. */
#include "analysis/collectives.h"

#include "analysis/blocks.h"
#include "analysis/check/checker.h"

enum { CACHE_SIZE = 1 << 12 };

enum property { PROPERTY_FUNCTION, PROPERTY_ROOT, PROPERTY_OPERATION, PROPERTY_ASSERTION };

struct member {
    const struct journal *journal;
    const struct context *context;
    struct call_id call; /* of the current collective; number 0 if the rank did not make it */
    struct buffer_blocks sent;
};

struct instance {
    struct checker *checker;
    ARRAY(struct member) members;        /* ascending by rank */
    GHashTable *start_counts;            /* from make_call_key of a persistent collective */
    uint64_t correct_hashes[CACHE_SIZE]; /* of arguments that are known to match */
};

static const struct transfer_record *find_either_record(const struct member *member)
{
    const struct transfer_record *send =
        find_transfer_record(member->journal, member->call.number, RECORD_SEND);

    return send ? send : find_transfer_record(member->journal, member->call.number, RECORD_RECEIVE);
}

static uint64_t get_property(const struct member *member, enum property property)
{
    const struct transfer_record *record = find_either_record(member);

    switch (property) {
    case PROPERTY_FUNCTION:
        return get_call_site(member->journal, member->call.number)->name_hash;
    case PROPERTY_ROOT:
        return record ? record->head.value : 0;
    case PROPERTY_OPERATION:
        /* User-defined operations cannot be compared between ranks. */
        return record ? MIN(record->tag, REDUCTION_UNKNOWN) : 0;
    default:
        return get_call_value(member->journal, member->call.number, VALUE_ASSERTION) &
               (ASSERT_NOPRECEDE | ASSERT_NOSUCCEED);
    }
}

/* Boyer and Moore's vote. Without a majority, it returns some member that made the call. */
static const struct member *find_majority(const struct instance *instance, enum property property)
{
    const struct member *leader = NULL;
    int lead = 0;

    ARRAY_FOREACH (member, instance->members) {
        if (!member->call.number)
            continue;
        leader = lead ? leader : member;
        lead += get_property(member, property) == get_property(leader, property) ? 1 : -1;
    }
    return leader;
}

static void report_difference(struct checker *checker, enum property property,
                              const struct member *member, const struct member *leader)
{
    struct finding finding = {FINDING_COLLECTIVE_MISMATCH, member->call, .related = leader->call};
    int rank = leader->call.rank;

    if (property == PROPERTY_FUNCTION)
        report_finding(checker, finding, "rank %d calls %s instead, on %s", rank,
                       get_call_site(leader->journal, leader->call.number)->record->function,
                       member->context->name);
    else if (property == PROPERTY_ROOT)
        report_finding(checker, finding, "the root is %d, but rank %d passes %d",
                       (int)get_property(member, property), rank,
                       (int)get_property(leader, property));
    else if (property == PROPERTY_OPERATION)
        report_finding(checker, finding, "rank %d passes a different reduction operation", rank);
    else
        report_finding(checker, finding,
                       "rank %d differs in asserting MPI_MODE_NOPRECEDE or MPI_MODE_NOSUCCEED",
                       rank);
}

static bool check_property(const struct instance *instance, enum property property)
{
    const struct member *leader = find_majority(instance, property);
    bool is_equal = true;

    ARRAY_FOREACH (member, instance->members) {
        if (member->call.number &&
            get_property(member, property) != get_property(leader, property)) {
            report_difference(instance->checker, property, member, leader);
            is_equal = false;
        }
    }
    return is_equal;
}

static void check_block(struct checker *checker, struct call_id sender, const struct buffer *sent,
                        struct call_id receiver, const struct buffer *received, bool is_root)
{
    /* The root defines the data, so the finding belongs to the other rank. */
    struct finding finding = {FINDING_COLLECTIVE_MISMATCH, is_root ? sender : receiver,
                              .related = is_root ? receiver : sender};

    if (sent->count < 0 || received->count < 0 || (sent->count && !sent->type) ||
        (received->count && !received->type))
        return;
    if (sender.rank == receiver.rank)
        finding.related.number = 0;
    check_signatures(checker, finding, sent, received);
    if (buffer_get_size(sent) != buffer_get_size(received))
        report_finding(checker, finding, "rank %d sends %ld bytes, but rank %d expects %ld",
                       sender.rank, buffer_get_size(sent), receiver.rank,
                       buffer_get_size(received));
}

static void check_received_blocks(const struct instance *instance, const struct member *receiver)
{
    struct analysis *analysis = instance->checker->analysis;
    struct buffer_blocks blocks =
        get_collective_blocks(analysis, receiver->call, DIRECTION_RECEIVE);
    bool is_root =
        get_call_site(receiver->journal, receiver->call.number)->record->traits & TO_ROOT;

    for (uint32_t i = 0; i < blocks.list.count; i++) {
        int peer = blocks.list.items[i].peer;
        uint32_t index =
            BISECT(j, 0, instance->members.count, instance->members.items[j].call.rank < peer);
        const struct member *sender = &instance->members.items[index];

        if (index == instance->members.count || sender->call.rank != peer ||
            !sender->sent.list.count)
            continue;
        uint32_t sent_index = find_sent_block_index(analysis, receiver->call, i, sender->call);
        if (sent_index < sender->sent.list.count)
            check_block(instance->checker, sender->call,
                        &sender->sent.list.items[sent_index].buffer, receiver->call,
                        &blocks.list.items[i].buffer, is_root);
    }
    array_free(blocks.list);
}

/* Every member of a reduction contributes a vector with the same type signature. */
static void check_contributions(const struct instance *instance, int root)
{
    const struct member *reference = NULL;

    ARRAY_FOREACH (member, instance->members)
        if (member->sent.list.count && (!reference || member->call.rank == root))
            reference = member;
    ARRAY_FOREACH (member, instance->members)
        if (member->sent.list.count && member != reference)
            check_block(instance->checker, member->call, &member->sent.list.items->buffer,
                        reference->call, &reference->sent.list.items->buffer, true);
}

static void check_data(struct instance *instance)
{
    struct analysis *analysis = instance->checker->analysis;
    const struct member *leader = find_majority(instance, PROPERTY_FUNCTION);
    struct call call = analysis_get_call(analysis, leader->call);
    bool is_reduction = describe_collective(&call).layout & LAYOUT_REDUCED;

    ARRAY_FOREACH (member, instance->members)
        if (member->call.number)
            member->sent = get_collective_blocks(analysis, member->call, DIRECTION_SEND);
    if (is_reduction && !leader->context->record.remote_size)
        check_contributions(instance, call.root);
    ARRAY_FOREACH (member, instance->members)
        if (member->call.number && !is_reduction)
            check_received_blocks(instance, member);
    ARRAY_FOREACH (member, instance->members) {
        array_free(member->sent.list);
        member->sent.list.count = 0;
    }
}

/* Covers everything that is compared, and so omits the buffers' addresses. */
static uint64_t hash_arguments(const struct instance *instance)
{
    uint64_t hash = 0;

    ARRAY_FOREACH (member, instance->members) {
        const struct journal *journal = member->journal;
        uint32_t call = member->call.number;

        hash = journal_hash(hash, call ? journal->words[journal->calls.items[call].begin] : 0);
        for (int type = RECORD_SEND; call && type <= RECORD_RECEIVE; type++) {
            const struct transfer_record *record = find_transfer_record(journal, call, type);

            if (record)
                hash = HASH_VALUES(hash, record->head.id, record->head.value, record->tag,
                                   get_element_count(record), record->address == ADDRESS_IN_PLACE);
        }
        if (call)
            hash = HASH_VALUES(hash, get_call_value(journal, call, VALUE_SEND_LAYOUT),
                               get_call_value(journal, call, VALUE_RECEIVE_LAYOUT),
                               get_call_value(journal, call, VALUE_ASSERTION));
    }
    return journal_hash(hash, (uintptr_t)instance->members.items->context);
}

/* Returns false if the functions differ, after which later calls cannot be paired. */
static bool check_instance(struct instance *instance)
{
    struct check_report *report = instance->checker->report;
    uint64_t hash = hash_arguments(instance), occurrence_count = report->occurrence_count;
    uint64_t *cached = &instance->correct_hashes[hash % CACHE_SIZE];

    if (*cached == hash)
        return true;
    bool has_same_function = check_property(instance, PROPERTY_FUNCTION);
    /* The two groups of an intercommunicator pass different roots. */
    if (has_same_function &&
        (instance->members.items->context->record.remote_size ||
         (check_property(instance, PROPERTY_ROOT) && check_property(instance, PROPERTY_OPERATION) &&
          check_property(instance, PROPERTY_ASSERTION))))
        check_data(instance);
    if (report->occurrence_count == occurrence_count)
        *cached = hash;
    else
        ARRAY_FOREACH (member, instance->members)
            mark_explained(report, member->call);
    return has_same_function;
}

/* Returns whether a member that has finished never made the call. */
static bool check_missing_members(const struct instance *instance)
{
    ARRAY_FOREACH (member, instance->members) {
        if (member->call.number || !member->journal->finalize)
            continue;
        report_error(instance->checker, FINDING_MISSING_CALL,
                     find_majority(instance, PROPERTY_FUNCTION)->call,
                     "rank %d reached MPI_Finalize without making this collective call on %s",
                     member->call.rank, member->context->name);
        return true;
    }
    return false;
}

static uint64_t make_call_key(int rank, uint32_t call)
{
    return (uint64_t)rank << 32 | call;
}

static void count_starts(struct instance *instance, const struct journal *journal)
{
    ARRAY_FOREACH (link, journal->links)
        if (journal->transfers.items[link->key].direction == DIRECTION_COLLECTIVE)
            int_map_increment(&instance->start_counts,
                              make_call_key(journal->rank->number, link->value));
}

static uint32_t get_start_count(const struct instance *instance, const struct member *member)
{
    return int_map_get(instance->start_counts,
                       make_call_key(member->call.rank, member->call.number));
}

/* Every member must start a persistent collective equally often. */
static void check_start_counts(const struct instance *instance)
{
    const struct member *leader = instance->members.items;

    ARRAY_FOREACH (member, instance->members)
        if (get_start_count(instance, member) > get_start_count(instance, leader))
            leader = member;
    ARRAY_FOREACH (member, instance->members) {
        if (!member->journal->finalize ||
            get_start_count(instance, member) == get_start_count(instance, leader))
            continue;
        report_finding(
            instance->checker,
            (struct finding){FINDING_MISSING_CALL, leader->call, .related = member->call},
            "rank %d reached MPI_Finalize after %u of the %u starts of this persistent collective",
            member->call.rank, get_start_count(instance, member),
            get_start_count(instance, leader));
        return;
    }
}

/* Returns the number of collectives that were paired. */
static uint32_t check_context(struct instance *instance)
{
    for (uint32_t index = 0;; index++) {
        uint32_t caller_count = 0;

        ARRAY_FOREACH (member, instance->members) {
            const pairs *calls = &member->context->collectives;

            member->call.number = index < calls->count ? calls->items[index].key : 0;
            caller_count += index < calls->count;
        }
        if (!caller_count || !check_instance(instance) || check_missing_members(instance) ||
            caller_count < instance->members.count)
            return index;
        if (instance->start_counts)
            check_start_counts(instance);
    }
}

void check_collectives(struct checker *checker)
{
    const struct analysis *analysis = checker->analysis;
    g_autofree struct instance *instance = g_new0(struct instance, 1);

    instance->checker = checker;
    checker->matched_collective_counts = g_new0(uint32_t, analysis->contexts.count + 1);
    for (size_t i = 0; i < analysis->recording->rank_count; i++)
        count_starts(instance, &analysis->journals[i]);
    for (uint32_t shared = 1; shared < analysis->contexts.count; shared++) {
        instance->members.count = 0;
        ARRAY_FOREACH (view, analysis->contexts.items[shared]) {
            const struct journal *journal = find_journal(analysis, (int)view->key);

            *array_append(instance->members) = (struct member){
                journal, &journal->contexts.items[view->value], .call.rank = (int)view->key};
        }
        checker->matched_collective_counts[shared] = check_context(instance);
    }
    array_free(instance->members);
    g_clear_pointer(&instance->start_counts, g_hash_table_unref);
}
