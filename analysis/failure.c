/* Distinguishes the rank that failed first from those that failed as a consequence. */
#include <math.h>
#include <signal.h>

#include "analysis/extensions.h"
#include "analysis/final_state.h"
#include "analysis/findings.h"
#include "analysis/user_frames.h"

/*
 * A rank's termination makes others fail inside MPI within milliseconds, which the sampled clocks
 * cannot resolve. So failures are ordered by priority first, and by time only within a priority.
 */
enum failure_priority {
    NO_FAILURE,
    FAILED_IN_MPI,          /* or after an MPI error, or by writing to a launcher that has exited */
    FAILED_WITHOUT_JOURNAL, /* so it is unknown whether an MPI error preceded the failure */
    FAULTED_IN_MPI,
    INVALID_MPI_ARGUMENT,
    FAILED_LOCALLY,
};

struct failure {
    enum failure_priority priority;
    enum verdict verdict;
    double time;
    uint32_t call, exit_site;
    int signal;
    char *description; /* the summary's text after the rank */
};

static char *describe_truncation(struct analysis *analysis, const struct transfer *receive)
{
    int64_t capacity = (int64_t)((uint64_t)receive->buffer.count * receive->buffer.type_size);

    if (receive->direction != DIRECTION_RECEIVE || receive->pairing != PAIRING_EXACT)
        return NULL;
    int64_t sent = analysis_get_transfer(analysis, receive->match, receive->match_index).bytes;
    if (sent <= capacity)
        return NULL;
    return g_strdup_printf("rank %d sent %ld bytes, and the receive buffer holds %ld",
                           receive->peer, sent, capacity);
}

/* Describes an invalid argument of a call that never returned, or returns NULL. */
static char *describe_invalid_argument(struct analysis *analysis, struct journal *journal,
                                       const struct last_call *last)
{
    struct call_id id = {journal->rank->number, last->number};
    char *description = NULL;

    if (analysis_get_call(analysis, id).root == PEER_INVALID)
        return g_strdup("its root or target is not a rank of the communicator");
    ARRAY_FOREACH (awaited, last->awaited) {
        if (!awaited->key)
            continue;
        struct transfer transfer = get_transfer_by_number(analysis, journal, awaited->key);
        if (transfer.peer == PEER_INVALID)
            return g_strdup("its peer is not a rank of the communicator");
        if (transfer.tag == TAG_INVALID ||
            (transfer.tag < 0 && transfer.direction == DIRECTION_SEND))
            return g_strdup("its tag is not valid");
        if (transfer.direction != DIRECTION_COLLECTIVE && transfer.buffer.count < 0)
            return g_strdup("its count is negative");
        if ((description = describe_truncation(analysis, &transfer)))
            break;
    }
    return description;
}

/* MPI_Abort and invalid arguments are in the journal, even if the launcher then killed the rank. */
static struct failure find_failure_in_call(struct analysis *analysis, struct journal *journal)
{
    ARRAY_FOREACH (last, journal->last_calls) {
        const struct call_entry *entry = &journal->calls.items[last->number];
        const struct site_record *site = get_call_site(journal, last->number)->record;
        struct failure failure = {INVALID_MPI_ARGUMENT, VERDICT_ABORT,
                                  clock_get_time(journal, entry->begin), .call = last->number};

        if (entry->end && last->number != journal->fatal_call)
            continue;
        if (site->kind == KIND_ABORT) {
            failure.priority = FAILED_LOCALLY;
            failure.description = g_strdup_printf("called MPI_Abort with code %d",
                                                  (int)get_record(journal, entry->begin + 1).value);
            return failure;
        }
        g_autofree char *problem = describe_invalid_argument(analysis, journal, last);
        if (problem) {
            failure.description =
                g_strdup_printf("had a fatal error in %s: %s", site->function, problem);
            return failure;
        }
    }
    return (struct failure){0};
}

/* Whether call `count` or its predecessor failed, or `count` was made by an error handler. */
static bool follows_error(struct analysis *analysis, const struct journal *journal, uint32_t count)
{
    for (uint32_t number = count; number && number + 2 > count; number--) {
        struct call call =
            analysis_get_call(analysis, (struct call_id){journal->rank->number, number});

        if (call.error || (number < count && !call.returned && !journal->concurrent))
            return true;
    }
    return false;
}

static double get_exit_time(const struct journal *journal)
{
    if (journal->exit_time)
        return journal->exit_time;
    return journal->exit_offset ? clock_get_time(journal, journal->exit_offset)
                                : journal->termination_time;
}

static char *describe_fatal_error(const struct journal *journal, uint32_t call)
{
    const char *function = get_call_site(journal, call)->record->function;
    uint32_t failed_call = 0;
    g_autofree char *text = read_last_error(journal, &failed_call);

    return text && failed_call == call
               ? g_strdup_printf("had a fatal error in %s: %s", function, text)
               : g_strdup_printf("had a fatal error in %s", function);
}

static struct failure classify_exit_status(const struct journal *journal,
                                           const struct rank_state *state)
{
    const struct rank_metadata *metadata = &journal->rank->metadata;
    int code = metadata->exit_code, stop_signal = metadata->stopped_by, signal = metadata->signal;
    bool faulted = is_fault_signal(signal);
    uint32_t call = journal->fatal_call ? journal->fatal_call : state->call;
    bool is_in_call = journal->fatal_call || (call && !journal->calls.items[call].end);
    const char *function = is_in_call ? get_call_site(journal, call)->record->function : "";
    g_autofree char *exit_status = rank_describe_exit(journal->rank);
    struct failure failure = {FAILED_LOCALLY, VERDICT_EXIT, get_exit_time(journal), .call = call};

    /* Another thread may have been in the call. */
    if (is_in_call || signal == SIGPIPE)
        failure.priority = faulted ? FAULTED_IN_MPI : FAILED_IN_MPI;
    if (is_in_call && (journal->exit_offset || code >= 0)) {
        failure.verdict = VERDICT_ABORT;
        failure.description = describe_fatal_error(journal, call);
        return failure;
    }
    /* It may have failed before the launcher's signal arrived, or exited from its handler. */
    if (stop_signal && !faulted &&
        (stop_signal != SIGKILL || signal == SIGKILL || journal->exit_time) &&
        failure.time > metadata->stopped_at)
        return (struct failure){0};
    if (stop_signal && (signal == stop_signal || signal == SIGKILL) && journal->exit_offset) {
        /* It was stopped while exiting. */
        code = (uint8_t)get_record(journal, journal->exit_offset).value;
        signal = 0;
    }
    if (signal && (signal != stop_signal || signal == SIGKILL)) {
        failure.verdict = VERDICT_CRASH;
        failure.signal = signal;
        failure.description = g_strdup_printf(
            "%s %s%s%s",
            signal == SIGKILL ? "was killed, not by the launcher, with" : "crashed with",
            exit_status, is_in_call ? " in " : "", function);
    } else if (code > 0 || (code == 0 && journal->words && !journal->finalize)) {
        failure.exit_site = journal->exit_offset ? get_record(journal, journal->exit_offset).id : 0;
        failure.description = g_strdup_printf("exited with status %d %s", code,
                                              journal->finalize ? "after MPI_Finalize"
                                              : journal->error  ? "at an unknown position"
                                              : journal->words  ? "without calling MPI_Finalize"
                                                                : "before MPI_Init");
    }
    if (journal->error && !faulted && failure.description) {
        g_autofree char *description = failure.description;

        failure.priority = FAILED_WITHOUT_JOURNAL;
        failure.description = g_strconcat(
            description, "; without its journal, an MPI error cannot be excluded as the cause",
            NULL);
    }
    return failure.description ? failure : (struct failure){0};
}

/* A fault is the failure, whatever its handler did next. `symptom` is the failure that followed. */
static struct failure find_handled_fault(struct analysis *analysis, const struct journal *journal,
                                         struct failure symptom)
{
    int rank = journal->rank->number;
    struct final_signal signal = find_final_signal(analysis, rank);

    if (!signal.is_handled || signal.number == journal->rank->metadata.signal ||
        (!is_fault_signal(signal.number) && signal.number != SIGABRT))
        return symptom;
    uint64_t length = signal.snapshot->journal_length;
    uint32_t call = find_call_at_length(analysis, rank, length);
    bool is_in_call =
        call && (!journal->calls.items[call].end || journal->calls.items[call].end >= length);
    struct stack stack = analysis_get_final_stack(analysis, rank);
    g_autofree char *name = format_signal_name(signal.number),
                    *location = stack.count ? describe_user_location(stack) : g_strdup("in libc");

    if (is_in_call && signal.number == SIGABRT)
        return symptom;
    bool has_ended_itself = symptom.description && (!is_in_call || symptom.call != call);
    return (struct failure){
        is_in_call ? FAULTED_IN_MPI : FAILED_LOCALLY,
        VERDICT_CRASH,
        signal.snapshot->time,
        call,
        .signal = signal.number,
        .description = g_strdup_printf("crashed with %s %s; then its handler %s", name, location,
                                       has_ended_itself ? symptom.description : "never returned"),
    };
}

static struct failure classify_failure(struct analysis *analysis, struct journal *journal,
                                       const struct rank_state *state, double stop_time)
{
    struct failure failure = find_failure_in_call(analysis, journal);
    const char *reason = journal->rank->metadata.failure;

    if (reason)
        return (struct failure){FAILED_LOCALLY, VERDICT_ABORT, journal->ended, state->call,
                                .description = g_strdup_printf("was ended by rrmpi: %s", reason)};
    if (!failure.priority)
        failure = classify_exit_status(journal, state);
    failure = find_handled_fault(analysis, journal, failure);
    if (failure.priority == FAILED_LOCALLY && follows_error(analysis, journal, failure.call))
        failure.priority = FAILED_IN_MPI;
    /* When a job is stopped, the last ranks to terminate get connection errors. */
    bool timed_out = analysis->recording->job.timed_out > 0;
    if (failure.time > stop_time && (failure.priority <= FAILED_WITHOUT_JOURNAL ||
                                     (failure.priority == FAULTED_IN_MPI && timed_out)))
        failure.priority = NO_FAILURE;
    return failure;
}

/* Exiting with status 0 before MPI_Init is a failure only if another rank did not finalize. */
static void add_early_exits(const struct analysis *analysis, struct failure *failures)
{
    bool has_mpi = false;

    for (size_t i = 0; i < analysis->recording->rank_count; i++)
        has_mpi |= analysis->journals[i].words && !analysis->journals[i].finalize;
    for (size_t i = 0; has_mpi && i < analysis->recording->rank_count; i++) {
        const struct journal *journal = &analysis->journals[i];

        if (!journal->words && !journal->error && journal->rank->metadata.exit_code == 0)
            failures[i] =
                (struct failure){FAILED_LOCALLY, VERDICT_EXIT, journal->ended,
                                 .description = g_strdup("exited with status 0 before MPI_Init")};
    }
}

static bool is_in_mismatch(const struct findings *findings, struct call_id call)
{
    ARRAY_FOREACH (id, findings->mismatch)
        if (id->rank == call.rank && id->number == call.number)
            return true;
    return false;
}

bool find_failure(struct analysis *analysis, struct diagnosis *diagnosis)
{
    struct findings *findings = diagnosis->findings;
    g_autofree struct failure *failures = g_new0(struct failure, findings->count + 1);
    double stop_time = get_first_stop_time(analysis);
    const struct failure *first = failures;

    for (size_t i = 0; i < findings->count; i++)
        failures[i] = classify_failure(analysis, &analysis->journals[i], &findings->rank_states[i],
                                       stop_time);
    add_early_exits(analysis, failures);
    for (const struct failure *failure = failures; failure < failures + findings->count; failure++)
        if (failure->priority > first->priority ||
            (failure->priority == first->priority && failure->time < first->time))
            first = failure;
    if (!first->priority)
        return false;
    struct call_id focus = {findings->rank_states[first - failures].rank, first->call};
    bool mismatched = first->priority != FAILED_LOCALLY && is_in_mismatch(findings, focus);

    /* Such a failure is usually a consequence of what another rank did. */
    if (first->priority == FAILED_IN_MPI && !mismatched &&
        report_unknown_cause(analysis, diagnosis))
        return true;
    diagnosis->verdict = first->verdict;
    diagnosis->focus = focus;
    findings->signal = first->signal;
    findings->exit_site = first->exit_site;
    for (size_t i = 0; i < findings->count; i++) {
        struct rank_state *state = &findings->rank_states[i];

        if (&failures[i] != first && failures[i].priority <= FAILED_IN_MPI)
            continue;
        state->state = STATE_FAILED;
        state->call = failures[i].call;
        state->is_culprit = !mismatched && failures[i].priority == first->priority &&
                            strcmp(failures[i].description, first->description) == 0;
    }
    if (mismatched) {
        findings->signal = 0;
        report_mismatch(analysis, diagnosis);
        return true;
    }
    g_autofree char *ranks = collect_culprits(diagnosis);
    diagnosis->summary = g_strdup_printf("%s%s %s", diagnosis->culprit_count > 1 ? "each of " : "",
                                         ranks, first->description);
    return true;
}
