/* Runs the passes that find causes, and has those that need only a rank's snapshots. */
#include "analysis/causes.h"

#include "analysis/final_state.h"
#include "analysis/index.h"
#include "analysis/journal_causes.h"
#include "analysis/output_reports.h"
#include "analysis/user_frames.h"

enum {
    MAX_STACK_PROBE = 64 << 10, /* the bytes below the stack pointer that a function may access */
    MIN_MEMORY_GROWTH = 128 << 20,
};

const char *const cause_names[CAUSE_KIND_COUNT] = {
    "stack_overflow", "sanitizer", "signal",    "exception",   "child_init",
    "leak",           "memory",    "mpi_error", "system_call", "different_stacks"};

struct failure_cause *add_cause(struct diagnosis *diagnosis, struct failure_cause cause,
                                const char *format, ...)
{
    struct failure_cause *added = array_append(diagnosis->findings->causes);
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *predicate = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    *added = cause;
    added->description = g_strdup_printf("rank %d %s", cause.rank, predicate);
    return added;
}

bool is_followed_only_by_exit(struct analysis *analysis, int rank, uint64_t length)
{
    const struct journal *journal = find_journal(analysis, rank);

    for (uint32_t call = find_call_at_length(analysis, rank, length) + 1;
         call < journal->calls.count; call++) {
        const struct site_record *site = get_call_site(journal, call)->record;

        if (site->kind == KIND_ABORT || site->kind == KIND_FINALIZE)
            break;
        /* Destructors free communicators and requests. */
        if (!g_str_has_suffix(site->function, "_free"))
            return false;
    }
    return true;
}

/* Returns a new string such as "32 MB". `unit` is 1000, or 1024 for a limit that ulimit set. */
static char *format_size(uint64_t bytes, double unit)
{
    double megabytes = (double)bytes / (unit * unit);

    if (megabytes >= 10 * unit)
        return g_strdup_printf("%.0f GB", megabytes / unit);
    return megabytes >= 1 ? g_strdup_printf("%.0f MB", megabytes)
                          : g_strdup_printf("%.0f kB", megabytes * unit);
}

/* An access faults between the stack pointer and a caller's frame only if the stack cannot grow. */
static bool add_stack_overflow(struct diagnosis *diagnosis, struct failure_cause cause,
                               const struct snapshot *snapshot, const char *location)
{
    const struct snapshot_frame *frames = (const void *)snapshot->frames->data;
    guint count = snapshot->frames->len;
    uint64_t largest_frame = 0;

    if (!snapshot->has_fault_address ||
        snapshot->fault_address + MAX_STACK_PROBE < frames[0].stack_pointer ||
        snapshot->fault_address >= frames[count - 1].stack_pointer ||
        snapshot->stack_size + MAX_STACK_PROBE < snapshot->stack_limit / 8 * 7)
        return false;
    for (guint i = 1; i < count; i++)
        if (frames[i].stack_pointer > frames[i - 1].stack_pointer && !frames[i].signal)
            largest_frame =
                MAX(largest_frame, frames[i].stack_pointer - frames[i - 1].stack_pointer);
    uint64_t size =
        MAX(snapshot->stack_size, frames[count - 1].stack_pointer - frames[0].stack_pointer);
    bool is_one_frame = largest_frame > size / 2;
    g_autofree char *used = format_size(is_one_frame ? largest_frame : size,
                                        is_one_frame ? 1000 : 1024),
                    *limit = format_size(snapshot->stack_limit, 1024);

    cause.kind = CAUSE_STACK_OVERFLOW;
    cause.is_primary = true;
    if (snapshot->stack_limit)
        add_cause(diagnosis, cause,
                  "had a stack overflow %s: %s %s, against a limit of %s (ulimit -s)", location,
                  used, is_one_frame ? "in one frame" : "of nested calls", limit);
    else if (is_one_frame)
        add_cause(diagnosis, cause, "had a stack overflow %s: %s in one frame", location, used);
    else
        add_cause(diagnosis, cause, "had a stack overflow %s", location);
    return true;
}

static void find_signal_cause(struct analysis *analysis, struct diagnosis *diagnosis, int rank)
{
    struct final_signal signal = find_final_signal(analysis, rank);
    struct failure_cause cause = {CAUSE_SIGNAL, rank, .is_primary = true};

    if (!signal.number || !(cause.stack = analysis_get_final_stack(analysis, rank)).count)
        return;
    g_autofree char *location = describe_user_location(cause.stack),
                    *name = format_signal_name(signal.number);
    if (signal.number == SIGSEGV && !signal.frame &&
        add_stack_overflow(diagnosis, cause, signal.snapshot, location))
        return;
    if (!signal.is_handled)
        return;
    /* A fault determines the verdict, and so is already in the summary. */
    cause.is_in_summary = diagnosis->findings->signal == signal.number;
    add_cause(diagnosis, cause, "received %s %s, and ended in its handler", name, location);
}

static uint64_t get_memory_growth(struct analysis *analysis, int rank)
{
    const struct memory_usage *memory = &analysis_get_snapshots(analysis, rank)->memory;

    return memory->peak_resident - MIN(memory->initial_resident, memory->peak_resident);
}

/* Growth is reported if the rank was killed, was near its limit, or grew far more than others. */
static void find_memory_cause(struct analysis *analysis, struct diagnosis *diagnosis, int rank)
{
    const struct memory_usage *memory = &analysis_get_snapshots(analysis, rank)->memory;
    uint64_t growth = get_memory_growth(analysis, rank), other_growth = 0;
    int other_rank = -1;

    if (growth < MIN_MEMORY_GROWTH || !memory->initial_resident)
        return;
    for (size_t i = 0; i < analysis->recording->rank_count; i++) {
        int other = analysis->recording->ranks[i].number;

        if (other != rank && analysis_get_snapshots(analysis, other)->memory.initial_resident &&
            (other_rank < 0 || get_memory_growth(analysis, other) > other_growth))
            other_growth = get_memory_growth(analysis, other_rank = other);
    }
    bool is_at_limit =
        memory->virtual_limit && memory->virtual_size > memory->virtual_limit / 10 * 9;
    bool is_killed = diagnosis->findings->signal == SIGKILL;
    if (!is_at_limit && !is_killed && (other_rank < 0 || other_growth > growth / 4))
        return;
    g_autofree char *grown = format_size(growth, 1024), *other = format_size(other_growth, 1024),
                    *limit = format_size(memory->virtual_limit, 1024);
    g_autoptr(GString) details = g_string_new(NULL);

    if (is_at_limit)
        g_string_append_printf(details, ", close to its address space limit of %s", limit);
    if (other_rank >= 0)
        g_string_append_printf(details, ", while no other rank grew by more than %s (rank %d)",
                               other, other_rank);
    add_cause(diagnosis,
              (struct failure_cause){CAUSE_MEMORY, rank, .is_primary = is_at_limit || is_killed},
              "grew by %s of memory after MPI_Init%s", grown, details->str);
}

static void find_system_call(struct analysis *analysis, struct diagnosis *diagnosis, int rank)
{
    const struct snapshots *snapshots = analysis_get_snapshots(analysis, rank);
    struct failure_cause cause = {CAUSE_SYSTEM_CALL, .rank = rank};

    if (!snapshots->system_call)
        return;
    cause.stack = analysis_get_final_stack(analysis, rank);
    g_autofree char *location = cause.stack.count ? describe_user_location(cause.stack) : NULL;
    const char *file = snapshots->system_call_file;
    add_cause(diagnosis, cause, "was blocked in the system call %s%s%s%s%s", snapshots->system_call,
              file ? " on " : "", file ? file : "", location ? ", " : "", location ? location : "");
}

static void examine_culprit(struct analysis *analysis, struct diagnosis *diagnosis,
                            const struct rank_state *state)
{
    find_signal_cause(analysis, diagnosis, state->rank);
    find_python_traceback(analysis, diagnosis, state->rank);
    find_uncaught_exception(analysis, diagnosis, state->rank);
    find_preceding_errors(analysis, diagnosis, state);
    if (state->state == STATE_FAILED && state->rank == diagnosis->focus.rank)
        find_memory_cause(analysis, diagnosis, state->rank);
    if (state->state == STATE_BUSY)
        find_system_call(analysis, diagnosis, state->rank);
}

/* Primary causes come first, then the order is by kind. The sort is stable. */
static int compare_causes(const void *left, const void *right)
{
    const struct failure_cause *a = left, *b = right;

    return a->is_primary != b->is_primary ? b->is_primary - a->is_primary
                                          : (int)a->kind - (int)b->kind;
}

static bool has_exception(const struct findings *findings, int rank)
{
    ARRAY_FOREACH (cause, findings->causes)
        if (cause->kind == CAUSE_EXCEPTION && cause->is_primary && cause->rank == rank)
            return true;
    return false;
}

static void promote_cause(struct analysis *analysis, struct diagnosis *diagnosis,
                          struct failure_cause *cause)
{
    struct findings *findings = diagnosis->findings;

    if (!cause->is_in_summary)
        diagnosis->summary = g_strdup_printf("%s; then %s", cause->description, diagnosis->summary);
    cause->is_in_summary = true;
    /* A deadlock's other ranks only wait for the one that an exception diverted. */
    if (cause->kind == CAUSE_EXCEPTION && diagnosis->verdict == VERDICT_DEADLOCK) {
        for (size_t i = 0; i < findings->count; i++)
            findings->rank_states[i].is_culprit &=
                has_exception(findings, findings->rank_states[i].rank);
        g_free(collect_culprits(diagnosis));
    }
    if (cause->rank != diagnosis->focus.rank)
        diagnosis->focus = (struct call_id){
            cause->rank,
            findings->rank_states[find_journal(analysis, cause->rank) - analysis->journals].call};
}

void find_causes(struct analysis *analysis, struct diagnosis *diagnosis)
{
    struct findings *findings = diagnosis->findings;

    /* The focus is examined first, so that its causes precede those of the same kind. */
    for (int is_focus = 1; is_focus >= 0; is_focus--) {
        for (const struct rank_state *state = findings->rank_states;
             state < findings->rank_states + findings->count; state++) {
            if ((state->rank == diagnosis->focus.rank) != is_focus)
                continue;
            find_sanitizer_report(analysis, diagnosis, state->rank, state->is_culprit);
            if (state->is_culprit)
                examine_culprit(analysis, diagnosis, state);
        }
    }
    if (diagnosis->verdict != VERDICT_OK)
        find_child_init(analysis, diagnosis);
    if (diagnosis->verdict == VERDICT_DEADLOCK || diagnosis->verdict == VERDICT_HANG ||
        findings->mismatch.count)
        find_different_stacks(analysis, diagnosis);
    find_leaks(analysis, diagnosis);
    if (!findings->causes.count)
        return;
    g_array_set_size(findings->causes.storage, findings->causes.count);
    g_array_sort(findings->causes.storage, compare_causes);
    if (findings->causes.items->is_primary)
        promote_cause(analysis, diagnosis, findings->causes.items);
}
