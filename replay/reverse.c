/*
 * A search scans the intervals between checkpoints, from the latest to the earliest, until one has
 * a hit. A step back is a search for a nearby instruction, and single steps from there.
 */
#include "replay/reverse.h"

#include <signal.h>

#include "replay/address_space.h"
#include "replay/checkpoints.h"
#include "replay/control_flow.h"
#include "replay/probe.h"
#include "replay/scan.h"

enum { MAX_SLOW_HITS = 16, INITIAL_LOOKBACK = 4, LOOKBACK_GROWTH = 16 };
enum { MAX_STEPS = 32, LOOP_SAMPLE_STEPS = 16 };

static struct position *find_interval_start(const struct replay_process *process,
                                            const struct position *end)
{
    const struct checkpoint *checkpoint = checkpoint_find_before(process, end);

    return checkpoint ? position_ref(checkpoint->position) : NULL;
}

/* Goes to `start`, and on to hit number `number` of scan->breakpoints on the way to scan->end. */
static bool go_to_hit(struct replay_process *process, struct position *start,
                      const struct scan *scan, uint64_t number, GError **error)
{
    struct scan advance = {scan->end, scan->breakpoints, scan->tid, .hit_limit = number};
    bool succeeded =
        replay_go_to(process, start, error) && (!number || scan_forward(process, &advance, error));

    position_unref(advance.last_hit);
    return succeeded;
}

static void clear_step(void *step)
{
    position_unref(((struct scanned_step *)step)->position);
}

static GArray *create_step_array(void)
{
    GArray *steps = g_array_new(false, false, sizeof(struct scanned_step));

    g_array_set_clear_func(steps, clear_step);
    return steps;
}

/*
 * Steps a little way towards `end`, and adds the best instruction for a probe to `set`. A signal's
 * address prevents a probe that overlaps the jump there, and each event may have a different one.
 */
static bool add_loop_breakpoint(struct replay_process *process, struct position *end,
                                breakpoint_set *set, GError **error)
{
    g_autoptr(GArray) steps = create_step_array();
    struct scan scan = {end, .request.action = RESUME_STEP, .step_limit = LOOP_SAMPLE_STEPS,
                        .steps = steps};
    uint64_t best = replay_read_pc(process), previous = best;
    int best_score = probe_is_possible(process, best);

    if (!scan_forward(process, &scan, error))
        return false;
    for (guint i = 0; i < steps->len; i++) {
        uint64_t address = g_array_index(steps, struct scanned_step, i).registers[REGISTER_RIP];
        int score = !probe_is_possible(process, address)
                        ? 0
                        : 1 + (address - previous >= JUMP_LENGTH) +
                              (replay_read_instruction(process, address).length >= JUMP_LENGTH);

        if (score > best_score) {
            best_score = score;
            best = address;
        }
        previous = address;
    }
    return breakpoint_set_add(set, (struct breakpoint){BREAK_SOFTWARE, {best, 1}, 0});
}

/*
 * Scans from `*start`. In a loop, a watchpoint or a breakpoint that cannot be a probe would cost a
 * stop each time. So a probe counts that loop's iterations, and all but the last `lookback` are
 * scanned only if necessary. `*start` becomes the position that scan->hit_count is counted from.
 */
/* NOLINTNEXTLINE(misc-no-recursion): each level has a much shorter interval */
static bool search_interval(struct replay_process *process, struct position **start,
                            struct scan *scan, uint64_t lookback, GError **error)
{
    struct scan rest = *scan;

    scan->slow_hit_limit = MAX_SLOW_HITS;
    if (!replay_go_to(process, *start, error) || !scan_forward(process, scan, error))
        return false;
    if (scan->has_reached_end)
        return true;
    g_autoptr(replay_position) loop_start = position_ref(process->position), middle = NULL;
    g_autoptr(replay_position) rest_start = NULL;
    g_autoptr(breakpoint_set) set = breakpoint_set_new();
    struct scan count = {scan->end, .breakpoints = set};

    checkpoint_create(process);
    bool succeeded = add_loop_breakpoint(process, scan->end, set, error) &&
                     scan_forward(process, &count, error) &&
                     go_to_hit(process, loop_start, &count,
                               count.hit_count > INITIAL_LOOKBACK
                                   ? count.hit_count - MIN(lookback, count.hit_count / 2)
                                   : 0,
                               error);
    position_unref(count.last_hit);
    if (!succeeded)
        return false;
    checkpoint_create(process); /* a step back from the hit starts here too */
    middle = position_ref(process->position);
    rest_start = position_ref(middle);
    struct scan earlier = rest;
    earlier.end = middle;
    earlier.excludes_end = false;
    succeeded = search_interval(process, &rest_start, &rest, INITIAL_LOOKBACK, error);
    if (succeeded && !rest.last_hit) {
        rest = earlier;
        position_assign(&rest_start, loop_start);
        succeeded = search_interval(process, &rest_start, &rest, lookback * LOOKBACK_GROWTH, error);
    }
    if (rest.last_hit) {
        position_assign(start, rest_start);
        position_unref(scan->last_hit);
        rest.end = scan->end;
        *scan = rest;
    }
    return succeeded;
}

/* Sets scan->last_hit, if there is a hit after `since` and up to scan->end. */
static bool search_backwards(struct replay_process *process, struct scan *scan,
                             struct call_marker since, GError **error)
{
    g_autoptr(replay_position) end = position_ref(scan->end);
    struct scan initial = *scan;

    for (bool is_last = false; !is_last && !scan->last_hit; initial.excludes_end = false) {
        g_autoptr(replay_position) start = find_interval_start(process, end);

        if (!start)
            break;
        if (!replay_go_to(process, start, error))
            return false;
        is_last = !is_marker_reached(process, since);
        *scan = initial;
        scan->end = end;
        if (!search_interval(process, &start, scan, INITIAL_LOOKBACK, error))
            return false;
        position_assign(&end, start);
    }
    return true;
}

/* Goes to the last hit of `set` between `start` and `end`, or else to `start`. */
static bool skip_to_last_hit(struct replay_process *process, struct position *start,
                             struct position *end, const breakpoint_set *set, int tid,
                             GError **error)
{
    struct scan scan = {end, set, tid, .excludes_end = true};
    g_autoptr(replay_position) scan_start = position_ref(start);
    bool succeeded =
        !set->len || search_interval(process, &scan_start, &scan, INITIAL_LOOKBACK, error);

    position_unref(scan.last_hit);
    return succeeded && go_to_hit(process, scan_start, &scan, scan.hit_count, error);
}

static bool is_at_call_that_returns_to(struct replay_process *process, uint64_t address)
{
    struct instruction instruction = replay_read_instruction(process, replay_read_pc(process));

    return instruction.kind >= INSTRUCTION_CALL &&
           instruction.address + instruction.length == address;
}

/*
 * Goes to the first hit of `set` between `start` and `end`, or else to `start`. If that is a call
 * that returns to `end_pc`, it goes on to the next hit, which is usually the return.
 */
static bool skip_to_first_hit(struct replay_process *process, struct position *start,
                              struct position *end, uint64_t end_pc, const breakpoint_set *set,
                              int tid, GError **error)
{
    struct scan scan = {end, set, tid, .excludes_end = true, .hit_limit = 1};
    bool succeeded =
        replay_go_to(process, start, error) && (!set->len || scan_forward(process, &scan, error));

    if (succeeded && scan.hit_count && is_at_call_that_returns_to(process, end_pc)) {
        scan.hit_limit++;
        succeeded = scan_forward(process, &scan, error);
    }
    g_autoptr(replay_position) hit = scan.last_hit;

    return succeeded && (!scan.has_reached_end || replay_go_to(process, hit ? hit : start, error));
}

/* After `steps`, which did not reach the end: where the thread is, and how its functions return. */
static void add_later_addresses(struct replay_process *process, const GArray *steps,
                                breakpoint_set *set)
{
    uint64_t highest_stack = 0;

    for (guint i = steps->len; i-- > 0;) {
        const uint64_t *registers = g_array_index(steps, struct scanned_step, i).registers;

        if (i + 1 == steps->len)
            breakpoint_set_add(
                set, (struct breakpoint){BREAK_SOFTWARE, {registers[REGISTER_RIP], 1}, 0});
        if (registers[REGISTER_RSP] > highest_stack) {
            highest_stack = registers[REGISTER_RSP];
            add_function_exits(process, registers[REGISTER_RIP], set);
        }
    }
}

/*
 * Single-steps `thread` from the current position to `end`, skipping ahead if that is far.
 * `steps` receives the last of its states, starting with the one that it stepped from.
 * `predecessors` are the instructions that are likely to run just before `end`.
 */
static bool step_to_position(struct replay_process *process, struct position *end,
                             struct thread_id thread, const breakpoint_set *predecessors,
                             GArray *steps, GError **error)
{
    g_autoptr(breakpoint_set) set = g_array_copy((GArray *)predecessors);

    for (;; g_array_set_size(set, 0)) {
        struct scan scan = {end, .request = {RESUME_STEP, .thread = thread},
                            .step_limit = MAX_STEPS, .steps = steps};
        struct scanned_step first = {.position = position_ref(process->position)};

        if (thread.tid == first.position->stop.thread.tid)
            replay_take_snapshot(process, first.registers);
        else
            replay_read_thread_registers(process, thread, first.registers);
        g_array_append_val(steps, first);
        if (!scan_forward(process, &scan, error))
            return false;
        if (scan.has_reached_end)
            return true;
        g_autoptr(replay_position) start = position_ref(process->position);

        add_later_addresses(process, steps, set);
        if (!skip_to_last_hit(process, start, end, set, thread.tid, error))
            return false;
        if (process->position != start)
            g_array_set_size(steps, 0);
    }
}

/* Sets `*result` to the last position before `origin` at which `thread` has other registers. */
static bool find_previous_state(struct replay_process *process, struct position *origin,
                                struct thread_id thread, struct position **result, GError **error)
{
    g_autoptr(replay_position) end = position_ref(origin);
    g_autoptr(breakpoint_set) set = breakpoint_set_new();
    uint64_t registers[REGISTER_COUNT] = {0}, pc = 0, stack_top = 0;

    if (origin->kind == POSITION_STEP && origin->parent && origin->stop.thread.tid == thread.tid) {
        *result = position_ref(origin->parent);
        return true;
    }
    if (origin != process->position) {
        pc = origin->snapshot->pc;
        stack_top = origin->snapshot->stack_top;
    } else if (replay_read_thread_registers(process, thread, registers)) {
        pc = registers[REGISTER_RIP];
        replay_read_data(process, registers[REGISTER_RSP], &stack_top, sizeof stack_top);
    }
    if (pc)
        add_predecessors(process, pc, stack_top, set);
    replay_select_stopped_thread(process);
    while (!*result) {
        g_autoptr(replay_position) start = find_interval_start(process, end);
        g_autoptr(GArray) steps = create_step_array();

        if (!start)
            break;
        /* Outside loops the first hit is also the last, which saves the scan that counts them. */
        if (!skip_to_first_hit(process, start, end, pc, set, thread.tid, error) ||
            !step_to_position(process, end, thread, set, steps, error))
            return false;
        if (end == origin) /* rr's stubs leave another rcx when they are single-stepped */
            replay_read_thread_registers(process, thread, registers);
        for (guint i = steps->len; i-- > 0 && !*result;) {
            const struct scanned_step *step = &g_array_index(steps, struct scanned_step, i);

            if (!step->registers[REGISTER_RIP])
                return true; /* the thread does not exist yet */
            if (memcmp(step->registers, registers, sizeof registers) != 0)
                *result = position_ref(step->position);
            position_assign(&end, step->position);
        }
    }
    return true;
}

bool replay_prepare_step_back(struct replay_process *process, struct position *position,
                              GError **error)
{
    g_autoptr(replay_position) origin = position_ref(position), previous = NULL;

    process->is_interrupted = false;
    return find_previous_state(process, origin, origin->stop.thread, &previous, error) &&
           replay_go_to(process, origin, error);
}

static void report_stop(struct replay_process *process, struct stop_event stop)
{
    process->stop = stop;
    replay_select_stopped_thread(process);
}

static bool stop_at_start(struct replay_process *process, GError **error)
{
    if (!replay_rewind(process, 0, error))
        return false;
    report_stop(process, (struct stop_event){STOP_HISTORY_START, .thread = process->stop.thread});
    return true;
}

/* Goes to the instruction before the current one of stop.thread, and reports `stop` there. */
static bool step_back(struct replay_process *process, struct stop_event stop, GError **error)
{
    g_autoptr(replay_position) origin = position_ref(process->position), previous = NULL;

    if (!find_previous_state(process, origin, stop.thread, &previous, error) ||
        !replay_go_to(process, previous ? previous : origin, error))
        return false;
    report_stop(process,
                previous ? stop : (struct stop_event){STOP_HISTORY_START, .thread = stop.thread});
    return true;
}

static bool stop_at_hit(struct replay_process *process, struct scan *scan, GError **error)
{
    g_autoptr(replay_position) hit = g_steal_pointer(&scan->last_hit);

    if (!replay_go_to(process, hit, error))
        return false;
    if (scan->last_stop.kind == STOP_WATCHPOINT)
        return step_back(process, scan->last_stop, error);
    report_stop(process, scan->last_stop);
    return true;
}

/* The instruction may trigger a watchpoint, and other threads may have run since it did. */
static bool reverse_step(struct replay_process *process, struct scan *scan, struct thread_id thread,
                         GError **error)
{
    struct stop_event stop = {STOP_SIGNAL, SIGTRAP, thread, 0};

    if (!step_back(process, stop, error))
        return false;
    g_autoptr(replay_position) previous = position_ref(process->position);

    if (process->stop.kind == STOP_HISTORY_START ||
        (previous->event == scan->end->event && !breakpoint_set_has_watchpoint(scan->breakpoints)))
        return true;
    g_autoptr(replay_position) start = position_ref(previous);

    if (!search_interval(process, &start, scan, INITIAL_LOOKBACK, error))
        return false;
    if (scan->last_hit && scan->last_stop.thread.tid != thread.tid)
        return stop_at_hit(process, scan, error);
    if (scan->last_hit && scan->last_stop.kind == STOP_WATCHPOINT)
        stop = scan->last_stop;
    if (!replay_go_to(process, previous, error))
        return false;
    report_stop(process, stop);
    return true;
}

bool replay_reverse(struct replay_process *process, struct position *start,
                    const breakpoint_set *breakpoints, const struct resume_request *request,
                    GError **error)
{
    if (!process->control)
        return replay_can_reverse(process)
                   ? replay_run(process, breakpoints, request, error)
                   : replay_set_error(process, error, "cannot run backwards with this build of rr");
    g_autoptr(breakpoint_set) set = g_array_copy((GArray *)breakpoints);
    g_autoptr(replay_position) origin = position_ref(start ? start : process->position);
    struct scan scan = {origin, set, .counts_signals = request->action == RESUME_REVERSE_CONTINUE,
                        .excludes_end = true};
    bool succeeded;

    process->is_interrupted = false;
    memcpy(scan.request.passed_signals, request->passed_signals, sizeof request->passed_signals);
    if (request->action == RESUME_REVERSE_STEP)
        succeeded =
            reverse_step(process, &scan,
                         request->thread.tid > 0 ? request->thread : process->stop.thread, error);
    else
        succeeded =
            search_backwards(process, &scan, (struct call_marker){0}, error) &&
            (scan.last_hit ? stop_at_hit(process, &scan, error) : stop_at_start(process, error));
    position_unref(scan.last_hit);
    if (!succeeded && replay_is_alive(process))
        report_stop(process, (struct stop_event){.thread = process->position->stop.thread});
    replay_set_breakpoints(process, set, NULL);
    return succeeded;
}

/* rr stops before a store, and at every signal. */
static bool find_last_hit_with_ticks(struct replay_process *process,
                                     const breakpoint_set *breakpoints, struct call_marker since,
                                     bool *is_found, GError **error)
{
    g_autoptr(breakpoint_set) set = g_array_copy((GArray *)breakpoints);
    struct resume_request request = {.action = RESUME_REVERSE_CONTINUE};
    const struct stop_event *stop = &process->stop;

    if (since.call)
        breakpoint_set_add(set, make_marker_watchpoint(since));
    do {
        if (!replay_reverse(process, NULL, set, &request, error))
            return false;
        if (stop->kind == STOP_HISTORY_START || !is_marker_reached(process, since))
            return true;
    } while (stop->kind == STOP_SIGNAL || (since.call && stop->watched_address == since.address));
    *is_found = true;
    return stop->kind != STOP_WATCHPOINT || replay_continue(process, set, error);
}

bool replay_find_last_hit(struct replay_process *process, const breakpoint_set *breakpoints,
                          struct call_marker since, bool *is_found, GError **error)
{
    g_autoptr(replay_position) origin = replay_save_position(process);
    g_autoptr(breakpoint_set) set = g_array_copy((GArray *)breakpoints);
    struct scan scan = {origin, set, .excludes_end = true};

    *is_found = process->is_interrupted = false;
    bool succeeded = process->control
                         ? search_backwards(process, &scan, since, error)
                         : find_last_hit_with_ticks(process, set, since, is_found, error);
    g_autoptr(replay_position) hit = scan.last_hit;

    if (succeeded && hit && (succeeded = replay_go_to(process, hit, error))) {
        *is_found = is_marker_reached(process, since);
        report_stop(process, scan.last_stop);
    }
    return succeeded && (*is_found || !origin || replay_go_to(process, origin, error));
}
