/* Each access is compared with each origin's last read and write of the same addresses. */
#include "analysis/check/conflicts.h"

#include "analysis/check/overlaps.h"

enum { MAX_SEARCHED_CALLS = 64 };

struct past_access {
    struct set_entry entry;
    struct call_id call;
    uint32_t completion; /* the origin's call that ends the access, or 0 if that is unknown */
    struct epoch epoch;
    bool writes, is_atomic;
};

struct target_history {
    struct buffer_set sets[2]; /* indexed by `writes` */
};

static void free_target_history(void *data)
{
    struct target_history *history = data;

    buffer_set_clear(&history->sets[false]);
    buffer_set_clear(&history->sets[true]);
    g_free(history);
}

GHashTable *access_history_new(void)
{
    return g_hash_table_new_full(hash_integer_key, NULL, NULL, free_target_history);
}

static bool is_concurrent(const struct past_access *earlier, const struct past_access *later,
                          const struct vector_clock *clock)
{
    if (!earlier->completion)
        return false;
    if (earlier->call.rank == later->call.rank)
        return earlier->completion > later->call.number;
    if (earlier->epoch.kind != later->epoch.kind)
        return false;
    if (later->epoch.kind == EPOCH_SHARED_LOCK)
        return get_known_call(clock, earlier->call.rank) < earlier->completion;
    return later->epoch.id && earlier->epoch.id == later->epoch.id;
}

/*
 * Whether the rank makes another one-sided call, or calls MPI_Win_sync, between `call` and the
 * nearest collective in the direction of `step`. It could be part of a flag or a lock in a window.
 */
static bool has_adjacent_access(const struct journal *journal, uint32_t call, int step)
{
    for (int i = 0; i < MAX_SEARCHED_CALLS; i++) {
        call += step;
        if (!call || call >= journal->calls.count ||
            get_call_site(journal, call)->record->traits & COLLECTIVE)
            return false;
        if (get_call_site(journal, call)->record->kind == KIND_ONE_SIDED ||
            is_call_to(journal, call, "MPI_Win_sync"))
            break;
    }
    return true;
}

static bool may_synchronise_through_memory(const struct checker *checker,
                                           const struct past_access *access)
{
    const struct journal *journal = find_journal(checker->analysis, access->call.rank);

    return has_adjacent_access(journal, access->call.number, -1) ||
           has_adjacent_access(journal, MAX(access->completion, access->call.number), 1);
}

/* A loop that puts one buffer at one displacement writes the same values, unless the buffer
 * changes. */
static bool is_repeated_put(const struct checker *checker, const struct past_access *a,
                            const struct past_access *b)
{
    const struct journal *journal = find_journal(checker->analysis, a->call.rank);

    return a->call.rank == b->call.rank && a->writes && a->entry.low == b->entry.low &&
           a->entry.high == b->entry.high &&
           get_call_site(journal, a->call.number) == get_call_site(journal, b->call.number) &&
           b->writes &&
           find_transfer_record(journal, a->call.number, RECORD_SEND)->address ==
               find_transfer_record(journal, b->call.number, RECORD_SEND)->address;
}

static void check_against_set(struct checker *checker, const struct buffer_set *set,
                              const struct past_access *own, int target,
                              const struct vector_clock *clock)
{
    const struct set_entry *candidates[MAX_CANDIDATES];
    size_t count = buffer_set_find(set, &own->entry, candidates);

    for (size_t i = 0; i < count; i++) {
        const struct past_access *other = (const void *)candidates[i];
        struct finding finding = {FINDING_WINDOW_CONFLICT, own->call, .related = other->call};

        if ((own->is_atomic && other->is_atomic) || !is_concurrent(other, own, clock) ||
            !have_common_byte(checker, &own->entry.buffer, &other->entry.buffer))
            continue;
        finding.is_warning =
            is_repeated_put(checker, own, other) ||
            (own->epoch.kind == EPOCH_SHARED_LOCK && own->call.rank != other->call.rank &&
             (checker->has_unknown_order || may_synchronise_through_memory(checker, own) ||
              may_synchronise_through_memory(checker, other)));
        report_finding(checker, finding,
                       "it %s bytes in the window of rank %d that rank %d %s, and no MPI "
                       "synchronisation orders the two accesses",
                       own->writes ? "writes" : "reads", target, other->call.rank,
                       other->writes ? "writes" : "reads");
        if (!finding.is_warning)
            return;
    }
}

static void check_transfer(struct checker *checker, const struct call *call,
                           const struct buffer *sent, const struct buffer *received)
{
    struct finding finding = {FINDING_TRUNCATION, .call = call->id};

    check_signatures(checker, finding, sent, received);
    if (buffer_get_size(sent) > buffer_get_size(received))
        report_finding(checker, finding, "it transfers %ld bytes into a buffer that holds %ld",
                       buffer_get_size(sent), buffer_get_size(received));
}

void check_window_access(struct checker *checker, GHashTable *history, const struct call *call,
                         const struct window_access *access, struct epoch epoch,
                         const struct vector_clock *clock)
{
    /*
     * An access that fetches a value is complete at the target once it is at the origin. A wait can
     * complete it, but its request is not always identifiable.
     */
    uint32_t read_completion = call->nonblocking ? 0 : access->local_completion;
    struct past_access own = {{access->buffer, .id = call->id.rank},
                              call->id,
                              access->reads ? read_completion : access->remote_completion,
                              epoch,
                              access->writes,
                              access->is_atomic};

    if (!access->is_located)
        return;
    if (access->writes)
        check_transfer(checker, call, &call->send, &access->buffer);
    if (access->reads)
        check_transfer(checker, call, &access->buffer, &call->receive);
    if (!buffer_get_bounds(&access->buffer, &own.entry.low, &own.entry.high))
        return;
    const struct window_record *window =
        find_context_view(checker->analysis, call->context, access->target)->window;
    int64_t low = (int64_t)(own.entry.low - window->base),
            high = (int64_t)(own.entry.high - window->base);
    if (window->size >= 0 && (low < 0 || high > window->size))
        report_error(checker, FINDING_BUFFER_OVERRUN, call->id,
                     "it accesses bytes %ld to %ld of the window of rank %d, which has %ld bytes",
                     low, high - 1, access->target, window->size);
    if (call->error || !epoch.kind)
        return;
    void *key = GSIZE_TO_POINTER((uint64_t)call->context << 32 | access->target);
    struct target_history *target = g_hash_table_lookup(history, key);
    if (!target)
        g_hash_table_insert(history, key, target = g_new0(struct target_history, 1));
    check_against_set(checker, &target->sets[true], &own, access->target, clock);
    if (own.writes)
        check_against_set(checker, &target->sets[false], &own, access->target, clock);
    buffer_set_add(&target->sets[own.writes], g_memdup2(&own, sizeof own));
}
