/* Selects the snapshot that shows how a rank ended. */
#include "analysis/final_state.h"

#include "analysis/index.h"
#include "analysis/symbols.h"

#define get_frame(snapshot, index)                                                                 \
    (&g_array_index((snapshot)->frames, struct snapshot_frame, index))
#define SNAPSHOT_FOREACH(snapshot, list)                                                           \
    for (const struct snapshot *snapshot = (const void *)(list)->data;                             \
         snapshot < (const struct snapshot *)(list)->data + (list)->len; snapshot++)

const struct snapshots *analysis_get_snapshots(struct analysis *analysis, int rank)
{
    struct journal *journal = find_journal(analysis, rank);

    if (journal->snapshots)
        return journal->snapshots;
    snapshots_init(journal->snapshots = g_new(struct snapshots, 1));
    snapshots_load(journal->snapshots, journal->rank->trace, NULL);
    /* Snapshots from before MPI_Init may be of other processes. */
    GArray *list = journal->snapshots->list;
    int pid = journal->rank->metadata.pid;
    for (guint i = list->len; pid && i-- > 0;)
        if (g_array_index(list, struct snapshot, i).pid != pid)
            g_array_remove_index(list, i);
    return journal->snapshots;
}

const struct output_log *analysis_get_output(struct analysis *analysis, int rank)
{
    struct journal *journal = find_journal(analysis, rank);

    /* Only one is kept, since a job may have thousands of ranks. */
    if (analysis->output_journal != journal) {
        if (analysis->output)
            output_log_clear(analysis->output);
        else
            analysis->output = g_new(struct output_log, 1);
        *analysis->output = output_log_read(journal->rank->trace);
        analysis->output_journal = journal;
    }
    return analysis->output;
}

uint32_t find_call_at_length(const struct analysis *analysis, int rank, uint64_t length)
{
    const struct journal *journal = find_journal(analysis, rank);

    return BISECT(i, 1, journal->calls.count, journal->calls.items[i].begin < length) - 1;
}

static bool is_last_of_thread(const GArray *list, const struct snapshot *candidate)
{
    SNAPSHOT_FOREACH (snapshot, list)
        if (snapshot > candidate && snapshot->tid == candidate->tid)
            return false;
    return true;
}

/* A handler may raise its signal again. Only the first delivery has the fault's address. */
static struct final_signal find_delivery(const GArray *list, struct final_signal signal)
{
    const struct snapshot_frame *interrupted = get_frame(signal.snapshot, signal.frame);

    SNAPSHOT_FOREACH (snapshot, list) {
        const struct snapshot_frame *top = get_frame(snapshot, 0);

        if (top->signal == signal.number && top->stack_pointer == interrupted->stack_pointer &&
            top->offset == interrupted->offset)
            return (struct final_signal){signal.number, signal.is_handled, snapshot, 0};
    }
    return signal;
}

/*
 * The last snapshot may lack a handler's frames: MPICH's MPI_Abort returns, and the supervisor may
 * be killed too. Then a fault counts if there was no other, and no call but MPI_Abort followed it.
 */
static struct final_signal find_sole_fault(struct analysis *analysis, const struct journal *journal)
{
    const GArray *list = journal->snapshots->list;
    const struct snapshot *first = (const void *)list->data;
    bool has_end = false;

    if (!list->len || !journal->words || !is_fault_signal(get_frame(first, 0)->signal))
        return (struct final_signal){0};
    SNAPSHOT_FOREACH (snapshot, list) {
        const struct snapshot_frame *top = get_frame(snapshot, 0);

        if (is_fault_signal(top->signal) && top->offset != get_frame(first, 0)->offset)
            return (struct final_signal){0};
        has_end |= snapshot->reason != STOPPED_AT_SIGNAL;
    }
    uint32_t next = find_call_at_length(analysis, journal->rank->number, first->journal_length) + 1;
    if (next < journal->calls.count ? get_call_site(journal, next)->record->kind != KIND_ABORT
                                    : has_end)
        return (struct final_signal){0};
    return (struct final_signal){get_frame(first, 0)->signal, true, first, 0};
}

/* MPICH's abort returns to its caller, which may then fault. That fault is a consequence. */
static bool follows_abort(const struct journal *journal, const struct snapshot *snapshot)
{
    uint32_t call = journal->fatal_call;

    if (!call)
        return false;
    bool is_abort = get_call_site(journal, call)->record->kind == KIND_ABORT;
    return (is_abort ? journal->calls.items[call].begin : journal->exit_offset) <
           snapshot->journal_length;
}

struct final_signal find_final_signal(struct analysis *analysis, int rank)
{
    const struct journal *journal = find_journal(analysis, rank);
    const struct rank_metadata *metadata = &journal->rank->metadata;
    const GArray *list = analysis_get_snapshots(analysis, rank)->list;
    struct final_signal found = {0};

    SNAPSHOT_FOREACH (snapshot, list) {
        /* The outermost signal is the cause of any within its handler. */
        for (guint i = snapshot->frames->len; is_last_of_thread(list, snapshot) && i-- > 0;) {
            int number = get_frame(snapshot, i)->signal;
            bool is_stop =
                number == SIGKILL ||
                (metadata->stopped_by && !is_fault_signal(number) &&
                 (number == metadata->stopped_by || snapshot->time > metadata->stopped_at) &&
                 number != SIGABRT);

            if (!number || is_stop || (!i && number != metadata->signal))
                continue;
            struct final_signal signal = find_delivery(
                list, (struct final_signal){number, i || number != metadata->signal, snapshot, i});
            /* The main thread's last snapshot also has the signal that another thread received. */
            if (!found.number || signal.snapshot < found.snapshot)
                found = signal;
            break;
        }
    }
    if (!found.number)
        found = find_sole_fault(analysis, journal);
    return found.is_handled && follows_abort(journal, found.snapshot) ? (struct final_signal){0}
                                                                      : found;
}

struct stack analysis_get_final_stack(struct analysis *analysis, int rank)
{
    const struct rank_metadata *metadata = &find_journal(analysis, rank)->rank->metadata;
    const GArray *list = analysis_get_snapshots(analysis, rank)->list;
    struct final_signal signal = find_final_signal(analysis, rank);

    if (signal.number)
        return resolve_snapshot_stack(analysis, rank, signal.snapshot->frames, signal.frame);
    SNAPSHOT_FOREACH (snapshot, list) {
        bool is_after_stop = metadata->stopped_by && snapshot->time >= metadata->stopped_at;

        if (snapshot->reason == STOPPED_AT_EXIT_GROUP ||
            (snapshot->tid == snapshot->pid &&
             (snapshot->reason == STOPPED_AT_THREAD_END || is_after_stop)))
            return resolve_snapshot_stack(analysis, rank, snapshot->frames, 0);
    }
    return (struct stack){0};
}
