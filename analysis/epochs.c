/* Tracks the locks and the access and exposure epochs of a window. */
#include "analysis/epochs.h"

enum lock_mode { LOCK_MODE_NONE, LOCK_MODE_SHARED, LOCK_MODE_EXCLUSIVE };

/* The synchronisation state of one rank on a window, with respect to one other member. */
struct epoch_state {
    enum lock_mode lock;
    bool is_acquiring; /* MPI_Win_lock has not returned */
    uint32_t posts, starts, completes;
};

bool ends_exposure_epoch(const struct journal *journal, uint32_t call)
{
    return is_call_to(journal, call, "MPI_Win_wait") || is_call_to(journal, call, "MPI_Win_test");
}

bool call_group_has_member(const struct journal *journal, uint32_t call, int member)
{
    const struct pair *group = find_pair(&journal->groups, call);

    if (!group)
        return false;
    const struct run_record *runs = (const void *)&journal->words[group->value + 1];

    for (uint32_t i = 0; i < get_record(journal, group->value).value / 2; i++) {
        int64_t distance = (int64_t)member - runs[i].first, stride = runs[i].stride;

        if (!distance || (stride && distance % stride == 0 && distance / stride > 0 &&
                          distance / stride < runs[i].count))
            return true;
    }
    return false;
}

static void update_epoch_state(struct epoch_state *state, const struct journal *journal,
                               uint32_t call, int member)
{
    const struct transfer_record *target = find_transfer_record(journal, call, RECORD_SEND);
    bool returned = journal->calls.items[call].end;

    if (call_group_has_member(journal, call, member))
        ++*(is_call_to(journal, call, "MPI_Win_post") ? &state->posts : &state->starts);
    if (is_call_to(journal, call, "MPI_Win_complete"))
        state->completes = state->starts;
    if (target && (int)target->head.value != member)
        return;
    if (target && is_call_to(journal, call, "MPI_Win_lock")) {
        state->lock =
            get_call_value(journal, call, VALUE_CODE) ? LOCK_MODE_EXCLUSIVE : LOCK_MODE_SHARED;
        state->is_acquiring = !returned;
    }
    if (is_call_to(journal, call, "MPI_Win_lock_all"))
        state->lock = LOCK_MODE_SHARED;
    if (returned && (is_call_to(journal, call, "MPI_Win_unlock") ||
                     is_call_to(journal, call, "MPI_Win_unlock_all")))
        state->lock = LOCK_MODE_NONE;
}

static struct epoch_state compute_epoch_state(const struct analysis *analysis, uint32_t window,
                                              int rank, int member)
{
    const struct journal *journal = find_journal(analysis, rank);
    const struct context *view = find_context_view(analysis, window, rank);
    struct epoch_state state = {0};

    for (uint32_t i = 0; view && i < view->synchronisations.count; i++)
        update_epoch_state(&state, journal, view->synchronisations.items[i], member);
    return state;
}

static bool has_conflicting_lock(const struct analysis *analysis, uint32_t window, int rank,
                                 int target, enum lock_mode requested)
{
    struct epoch_state state = compute_epoch_state(analysis, window, rank, target);

    return state.lock && !state.is_acquiring &&
           (state.lock == LOCK_MODE_EXCLUSIVE || requested == LOCK_MODE_EXCLUSIVE);
}

/*
 * A library may acquire a lock at any time until it is released, so the journals do not show which
 * of several ranks holds it. A target that is outside MPI grants it to none.
 */
static void add_lock_holders(struct window_blockers *blockers, const struct analysis *analysis,
                             const struct journal *journal, const struct context *window,
                             int target)
{
    int self = journal->rank->number;
    enum lock_mode requested = compute_epoch_state(analysis, window->shared, self, target).lock;
    const struct journal *target_journal = find_journal(analysis, window->local->ranks[target]);

    if (requested && target_journal && is_outside_mpi(target_journal)) {
        *array_append(blockers->ranks) = target_journal->rank->number;
        return;
    }
    for (int member = 0; requested && member < window->local->size; member++) {
        int rank = window->local->ranks[member];

        if (rank != self && has_conflicting_lock(analysis, window->shared, rank, target, requested))
            *array_append(blockers->ranks) = rank;
    }
}

struct window_blockers find_window_blockers(const struct analysis *analysis,
                                            const struct journal *journal, uint32_t call)
{
    const struct context *window = get_call_context(journal, call);
    const struct transfer_record *send = find_transfer_record(journal, call, RECORD_SEND);
    const struct transfer_record *arguments =
        send ? send : find_transfer_record(journal, call, RECORD_RECEIVE);
    bool ends_exposure = ends_exposure_epoch(journal, call);
    struct window_blockers blockers = {0};

    for (int member = 0; window->local && member < window->local->size; member++) {
        if (arguments && (int)arguments->head.value != member)
            continue;
        int rank = window->local->ranks[member];
        struct epoch_state own =
            compute_epoch_state(analysis, window->shared, journal->rank->number, member);
        struct epoch_state peer_state =
            compute_epoch_state(analysis, window->shared, rank, window->record.rank);

        if (ends_exposure ? peer_state.completes < own.posts : peer_state.posts < own.starts) {
            *array_append(blockers.ranks) = rank;
        } else if (!ends_exposure && own.lock) {
            blockers.any = true;
            add_lock_holders(&blockers, analysis, journal, window, member);
        }
    }
    return blockers;
}
