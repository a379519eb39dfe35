/* Finds the exception, MPI error or second MPI process that preceded a failure. */
#include "analysis/demangle.h"
#include "analysis/extensions.h"
#include "analysis/journal_causes.h"
#include "analysis/symbols.h"
#include "analysis/user_frames.h"

/* An exception whose handler has finished may have been harmless, so it is not a primary cause. */
static void find_throw(struct analysis *analysis, struct diagnosis *diagnosis,
                       const struct rank_state *state, struct journal *journal)
{
    const struct extension *extension =
        find_last_extension(journal, EXTENSION_THROW, sizeof(struct throw_record));
    const struct throw_record *record = extension ? extension->payload : NULL;

    if (!record || !record->site || record->site >= journal->sites.count)
        return;
    /* The rank may have left the handler after MPI_Abort, which returns in MPICH. */
    ARRAY_FOREACH (earlier, journal->extensions)
        if (earlier->type == EXTENSION_THROW && earlier->size == extension->size &&
            memcmp(earlier->payload, record, offsetof(struct throw_record, is_active)) == 0 &&
            !record->is_active && earlier->last_call + 1 == journal->fatal_call)
            record = (extension = earlier)->payload;
    /* The call for which the extension was written may be a collective in the handler. */
    uint32_t handler_call = extension->last_call + 1;
    uint64_t length = !record->is_active ? record->journal_length
                      : handler_call < journal->calls.count
                          ? journal->calls.items[handler_call].begin + 1
                          : extension->offset;
    if (!(record->is_active && handler_call == journal->fatal_call) &&
        !is_followed_only_by_exit(analysis, state->rank, length))
        return;
    struct failure_cause cause = {CAUSE_EXCEPTION, state->rank,
                                  .stack = get_site_stack(analysis, journal, record->site),
                                  .is_primary = record->is_active};
    g_autofree char *type = demangle_type((const char *)(record + 1)),
                    *location = describe_user_location(cause.stack);

    add_cause(diagnosis, cause, "threw %s%s %s", record->is_active ? "" : "and caught ", type,
              location);
}

static void find_handled_python_exception(struct analysis *analysis, struct diagnosis *diagnosis,
                                          const struct rank_state *state, struct journal *journal)
{
    const struct site *site = get_call_site(journal, state->call);
    struct failure_cause cause = {CAUSE_EXCEPTION, state->rank, .is_primary = true};
    const char *type = read_python_frames(journal, site, EXTENSION_PYTHON_EXCEPTION, &cause.stack);

    /* After an ordinary call has returned, the rank may have left the handler. */
    if (!type || !cause.stack.count ||
        (journal->calls.items[state->call].end && site->record->kind != KIND_ABORT &&
         state->state != STATE_WAITING))
        return;
    g_autofree char *origin = describe_user_location(cause.stack),
                    *handler = describe_user_location(
                        get_site_stack(analysis, journal, site - journal->sites.items));

    add_cause(diagnosis, cause, "raised %s %s, and while handling it called %s %s", type, origin,
              site->record->function, handler);
}

static void find_returned_error(struct analysis *analysis, struct diagnosis *diagnosis,
                                const struct rank_state *state, struct journal *journal)
{
    uint32_t call = 0;
    g_autofree char *text = read_last_error(journal, &call);

    if (!text || !call || !journal->calls.items[call].end ||
        !is_followed_only_by_exit(analysis, state->rank, journal->calls.items[call].end))
        return;
    const struct site *site = get_call_site(journal, call);
    struct failure_cause cause = {
        CAUSE_MPI_ERROR, state->rank,
        .stack = get_site_stack(analysis, journal, site - journal->sites.items), .call = call,
        .is_primary = true};
    g_autofree char *location = describe_user_location(cause.stack);

    add_cause(diagnosis, cause, "got an error from %s %s (%s)", site->record->function, location,
              text);
}

void find_preceding_errors(struct analysis *analysis, struct diagnosis *diagnosis,
                           const struct rank_state *state)
{
    struct journal *journal = find_journal(analysis, state->rank);

    if (!state->call)
        return;
    find_throw(analysis, diagnosis, state, journal);
    find_handled_python_exception(analysis, diagnosis, state, journal);
    find_returned_error(analysis, diagnosis, state, journal);
}

void find_child_init(struct analysis *analysis, struct diagnosis *diagnosis)
{
    struct journal *first = NULL;
    rank_set ranks = {0};

    for (size_t i = 0; i < analysis->recording->rank_count; i++) {
        struct rank *rank = &analysis->recording->ranks[i];
        struct journal child = {rank,
                                .path = g_build_filename(rank->trace, CHILD_JOURNAL_FILE, NULL)};

        if (g_file_test(child.path, G_FILE_TEST_IS_REGULAR) && journal_read(&child, NULL) &&
            child.sites.count > 1) {
            *array_append(ranks) = rank->number;
            first = first ? first : g_memdup2(&child, sizeof child);
        } else {
            g_free(child.path);
        }
    }
    if (!first)
        return;
    /* A fault or an exit in the rank's own code has its own explanation. */
    struct failure_cause cause = {
        CAUSE_CHILD_INIT, *ranks.items, .stack = get_site_stack(analysis, first, 1),
        .is_primary = diagnosis->verdict != VERDICT_CRASH && diagnosis->verdict != VERDICT_EXIT};
    g_autofree char *location = describe_user_location(cause.stack),
                    *phrase = format_rank_phrase(ranks.items, ranks.count);
    struct failure_cause *added = add_cause(diagnosis, cause, "%s", "");

    g_free(added->description);
    added->description = g_strdup_printf("a child process of %s%s called %s as the same rank, %s",
                                         ranks.count > 1 ? "each of " : "", phrase,
                                         first->sites.items[1].record->function, location);
    array_free(ranks);
}
