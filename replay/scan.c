/*
 * One loop serves every forward movement. It resumes rr, and examines the state at each stop: which
 * goals are hit, whether the next position on the path to scan->end is reached, and whether a
 * checkpoint is due. A goal's hits are counted from process->position, or from the event's start
 * if that is later, so any hit identifies a new position.
 */
#include "replay/scan.h"

#include <math.h>
#include <signal.h>
#include <sys/user.h>
#include <unistd.h>

#include "replay/call_markers.h"
#include "replay/checkpoints.h"
#include "replay/condition.h"
#include "replay/probe.h"

enum { STOPS_BEFORE_PROBE = 3, GDB_EFLAGS = 17, RESUME_FLAG = 1 << 16 };
enum { MIN_SETTLING_STEPS = 8, MAX_SETTLING_STEPS = 40 };
/* How long a checkpoint that is due waits for an event or an MPI call. */
#define MIN_ANCHOR_SECONDS 0.005
#define MAX_ANCHOR_SECONDS 0.25
#define CONDITION_PROBE_SECONDS 0.02 /* rr evaluates conditions itself for this long */

struct goal {
    struct breakpoint breakpoint; /* of size 0 while the goal is not armed */
    uint64_t count;
    unsigned stop_count; /* in this event */
    bool is_hit;         /* by the current state */
    bool is_accessed;    /* by the rest of a string instruction */
    bool is_unmapped;
    GBytes *value; /* of a watched range */
};

/* The target is the next position on the path. The anchor is the next MPI call, for a checkpoint.
 */
enum { TARGET_GOAL, ANCHOR_GOAL, FIRST_SEARCH_GOAL };

struct scanner {
    struct replay_process *process;
    struct scan *scan;
    struct goal *goals;
    guint goal_count;
    GPtrArray *path; /* of struct position; the last element is the target */
    uint64_t event, pc;
    uint64_t step_count, slow_hit_count;
    int stepped_tid; /* the thread that has just completed a single step, or 0 */
    bool is_signal, is_final;
    uint32_t anchor_call;
    double expected_seconds, anchor_deadline;
    unsigned settling_step_count; /* not 0 while it looks for an instruction to checkpoint at */
};

#define is_armed(goal) ((goal)->breakpoint.range.size != 0)
#define is_code_goal(goal) (is_armed(goal) && !is_watchpoint(&(goal)->breakpoint))
#define is_inside_event(scanner) (!(scanner)->process->control->is_event_start)
#define FOR_EACH_GOAL(name, scanner)                                                               \
    for (struct goal * (name) = (scanner)->goals;                                                  \
         (name) < (scanner)->goals + (scanner)->goal_count; (name)++)

static struct position *get_target(const struct scanner *scanner)
{
    return scanner->path->len ? scanner->path->pdata[scanner->path->len - 1] : NULL;
}

/* The target, if the replay is in its event. */
static struct position *get_near_target(const struct scanner *scanner)
{
    struct position *target = get_target(scanner);

    return target && target->event == scanner->event ? target : NULL;
}

/* The result is empty if `range` is not readable. */
static GBytes *read_range(struct replay_process *process, struct memory_range range)
{
    void *bytes = g_malloc(range.size);
    ssize_t size = pread(replay_get_memory_fd(process), bytes, range.size, (off_t)range.address);

    return g_bytes_new_take(bytes, MAX(size, 0));
}

static void set_goal(struct scanner *scanner, struct goal *goal,
                     const struct breakpoint *breakpoint)
{
    g_clear_pointer(&goal->value, g_bytes_unref);
    *goal = (struct goal){.breakpoint = breakpoint ? *breakpoint : (struct breakpoint){0}};
    if (breakpoint && is_watchpoint(breakpoint))
        goal->value = read_range(scanner->process, breakpoint->range);
}

static bool has_call_number(const struct goal *goal, uint32_t call)
{
    return goal->is_hit && g_bytes_get_size(goal->value) == sizeof call &&
           memcmp(g_bytes_get_data(goal->value, NULL), &call, sizeof call) == 0;
}

static struct position *make_position(const struct scanner *scanner, enum position_kind kind,
                                      const struct goal *goal, struct stop_event stop)
{
    const struct replay_process *process = scanner->process;
    const struct position *target = get_target(scanner);

    return position_new((struct position){
        kind, scanner->event, process->position, goal ? goal->breakpoint : (struct breakpoint){0},
        kind == POSITION_CALL ? scanner->anchor_call
        : goal                ? goal->count
                              : 0,
        stop, .seconds = target ? MIN(process->seconds, target->seconds) : process->seconds});
}

static bool has_requested_step(const struct scanner *scanner)
{
    const struct resume_request *request = &scanner->scan->request;

    return request->action == RESUME_STEP && scanner->stepped_tid == request->thread.tid;
}

/* Returns a new position for the current state, or NULL if nothing identifies it. */
static struct position *identify_state(const struct scanner *scanner)
{
    struct stop_event stop = scanner->process->stop;
    const struct goal *best = NULL;

    if (scanner->is_final)
        return make_position(scanner, POSITION_END, NULL, stop);
    if (!is_inside_event(scanner))
        return make_position(scanner, POSITION_EVENT, NULL, stop);
    if (has_requested_step(scanner))
        return make_position(scanner, POSITION_STEP, NULL, stop);
    if (has_call_number(&scanner->goals[ANCHOR_GOAL], scanner->anchor_call))
        return make_position(scanner, POSITION_CALL, &scanner->goals[ANCHOR_GOAL], stop);
    FOR_EACH_GOAL(goal, scanner)
    {
        bool is_counted =
            goal >= scanner->goals + FIRST_SEARCH_GOAL ||
            (goal == scanner->goals && goal->is_hit && get_target(scanner)->kind == POSITION_HIT);

        if (goal->is_hit && is_counted && (!best || is_code_goal(goal)))
            best = goal;
    }
    return best ? make_position(scanner, POSITION_HIT, best, stop) : NULL;
}

/* Makes `position`, which is the current state, the one that hits are counted from. */
static void pass_position(struct scanner *scanner, struct position *position)
{
    struct position *target = get_near_target(scanner);

    if (position == scanner->process->position)
        return;
    if (target && target != position)
        position_rebase(target, target->kind, position,
                        target->count -
                            (target->kind == POSITION_HIT ? scanner->goals[TARGET_GOAL].count : 0));
    position_assign(&scanner->process->position, position);
    FOR_EACH_GOAL(goal, scanner)
    goal->count = 0;
    scanner->settling_step_count = 0;
}

static struct stop_event describe_hit(const struct goal *goal, struct thread_id thread)
{
    static const enum stop_kind kinds[] = {STOP_SOFTWARE_BREAKPOINT, STOP_HARDWARE_BREAKPOINT};

    return is_code_goal(goal)
               ? (struct stop_event){kinds[goal->breakpoint.type], SIGTRAP, thread, 0}
               : (struct stop_event){STOP_WATCHPOINT, SIGTRAP, thread,
                                     goal->breakpoint.range.address};
}

static bool is_thread_counted(const struct scanner *scanner, struct thread_id thread)
{
    return !scanner->scan->tid || scanner->scan->tid == thread.tid;
}

/* The number of hits of `goal` after which the replay must stop. */
static uint64_t get_hit_limit(const struct scanner *scanner, const struct goal *goal)
{
    const struct scan *scan = scanner->scan;
    const struct position *target = get_target(scanner);

    if (scanner->anchor_deadline)
        return 1;
    if (goal == scanner->goals)
        return target->kind == POSITION_HIT ? target->count - goal->count : 1;
    if (!scan->hit_limit || !is_thread_counted(scanner, scanner->process->stop.thread))
        return INT64_MAX;
    unsigned hot_count = 0;
    for (guint i = FIRST_SEARCH_GOAL; i < scanner->goal_count; i++)
        hot_count += scanner->goals[i].stop_count >= STOPS_BEFORE_PROBE;
    return MAX((scan->hit_limit - scan->hit_count) / MAX(hot_count, 1), 1);
}

#define get_counter_index(scanner, goal)                                                           \
    ((goal) == (scanner)->goals ? POSITION_COUNTER : SEARCH_COUNTER)

/* rr has one breakpoint at an address, so goals that share it are merged. */
static void add_code_goal(const struct scanner *scanner, const struct goal *goal, bool can_probe,
                          breakpoint_set *set, GArray *probes)
{
    struct breakpoint breakpoint = goal->breakpoint;
    struct probe_counter counters[PROBE_COUNTER_COUNT] = {0};
    bool is_hot = false;

    FOR_EACH_GOAL(other, scanner)
    {
        struct probe_counter *counter = &counters[get_counter_index(scanner, other)];

        if (!is_code_goal(other) || other->breakpoint.range.address != breakpoint.range.address)
            continue;
        if (other < goal)
            return;
        if (other->breakpoint.conditions != goal->breakpoint.conditions)
            breakpoint.conditions = 0;
        can_probe &= !counter->limit;
        *counter = (struct probe_counter){other->breakpoint.conditions,
                                          .limit = get_hit_limit(scanner, other)};
        can_probe &= counter->limit > 1 || counter->conditions;
        is_hot |= other->stop_count >= STOPS_BEFORE_PROBE;
    }
    /* rr evaluates conditions without a stop, but the first stops show whether the address is hot.
     */
    if (!is_hot && scanner->scan->end)
        breakpoint.conditions = 0;
    breakpoint_set_add(set, breakpoint);
    if (can_probe && is_hot)
        g_array_append_vals(
            probes,
            &(struct probe){breakpoint.range.address,
                            .counters = {counters[POSITION_COUNTER], counters[SEARCH_COUNTER]}},
            1);
}

static bool is_executable(struct replay_process *process, uint64_t address)
{
    g_autoptr(GBytes) byte = read_range(process, (struct memory_range){address, 1});
    g_autoptr(GArray) regions = g_bytes_get_size(byte) ? read_regions(process->control->pid) : NULL;
    const struct region *region = regions ? find_region(regions, address) : NULL;

    return region && region->is_executable;
}

/* A library may not be loaded yet, and the user's watchpoints may leave no room for the anchor. */
static bool apply_breakpoints(struct scanner *scanner, breakpoint_set *set, GError **error)
{
    struct replay_process *process = scanner->process;
    struct goal *anchor = &scanner->goals[ANCHOR_GOAL];

    while (!replay_set_breakpoints(process, set, NULL)) {
        guint length = set->len;

        FOR_EACH_GOAL(goal, scanner)
        if (is_code_goal(goal) && !is_executable(process, goal->breakpoint.range.address)) {
            goal->is_unmapped = true;
            breakpoint_set_remove(set, &goal->breakpoint);
        }
        if (set->len == length && is_armed(anchor)) {
            breakpoint_set_remove(set, &anchor->breakpoint);
            set_goal(scanner, anchor, NULL);
        } else if (set->len == length || process->is_broken) {
            return replay_set_breakpoints(process, set, error);
        }
    }
    return true;
}

static void record_hit(struct scan *scan, struct position *position, struct stop_event stop)
{
    position_assign(&scan->last_hit, position);
    scan->last_stop = stop;
}

static void count_probe_hits(struct scanner *scanner, const GArray *probes, struct thread_id thread)
{
    for (guint i = 0; i < probes->len; i++) {
        const struct probe *probe = &g_array_index(probes, struct probe, i);

        FOR_EACH_GOAL(goal, scanner)
        {
            if (!is_code_goal(goal) || goal->breakpoint.range.address != probe->address)
                continue;
            uint64_t pass_count = probe->counters[get_counter_index(scanner, goal)].pass_count;

            goal->count += pass_count;
            if (goal < scanner->goals + FIRST_SEARCH_GOAL || !is_thread_counted(scanner, thread))
                continue;
            scanner->scan->hit_count += pass_count;
            if (probe->is_last) {
                g_autoptr(replay_position) hit =
                    make_position(scanner, POSITION_HIT, goal, describe_hit(goal, thread));

                record_hit(scanner->scan, hit, hit->stop);
            }
        }
    }
}

/* How far a string instruction gets before a trap varies, so it counts as a single step. */
static void finish_string_instruction(struct scanner *scanner, bool is_same_instruction)
{
    struct replay_process *process = scanner->process;
    struct instruction instruction = {.address = scanner->pc};
    struct stop_event stop = process->stop;
    struct resume_request request = scanner->scan->request;

    if (pread(replay_get_memory_fd(process), instruction.bytes, sizeof instruction.bytes,
              (off_t)scanner->pc) > 0)
        instruction_decode(&instruction);
    if (instruction.kind != INSTRUCTION_REPEATED ||
        !(is_same_instruction || replay_read_register(process, GDB_EFLAGS) & RESUME_FLAG))
        return;
    struct breakpoint next = {BREAK_SOFTWARE, {scanner->pc + instruction.length, 1}, 0};
    g_autoptr(breakpoint_set) set = breakpoint_set_add(breakpoint_set_new(), next);

    request.action = RESUME_CONTINUE;
    request.thread.tid = 0;
    FOR_EACH_GOAL(goal, scanner)
    if (is_armed(goal) && goal->breakpoint.type >= WATCH_READ)
        breakpoint_set_add(set, goal->breakpoint);
    replay_set_breakpoints(process, set, NULL);
    while (replay_resume_once(process, &request, process->control->event + 1, 0)) {
        FOR_EACH_GOAL(goal, scanner)
        goal->is_accessed |= process->stop.watched_address == goal->breakpoint.range.address;
        if (!is_inside_event(scanner) ||
            (process->stop.signal && process->stop.kind != STOP_WATCHPOINT) ||
            replay_read_pc(process) != scanner->pc)
            break;
    }
    if (is_inside_event(scanner) || !process->stop.signal)
        process->stop = stop;
    scanner->pc = replay_read_pc(process);
}

static void examine_goals(struct scanner *scanner, bool has_progressed)
{
    struct replay_process *process = scanner->process;

    FOR_EACH_GOAL(goal, scanner)
    {
        const struct breakpoint *breakpoint = &goal->breakpoint;

        if (scanner->event != process->control->event)
            goal->count = goal->stop_count = 0;
        if (is_code_goal(goal)) {
            goal->is_hit = has_progressed && is_inside_event(scanner) &&
                           scanner->pc == breakpoint->range.address;
            goal->stop_count += goal->is_hit;
            goal->is_hit = goal->is_hit && condition_evaluate(process, breakpoint->conditions);
        } else if (is_armed(goal)) {
            g_autoptr(GBytes) previous = goal->value;

            goal->value = read_range(process, breakpoint->range);
            goal->is_hit =
                !g_bytes_equal(previous, goal->value) ||
                (breakpoint->type != WATCH_WRITE &&
                 (goal->is_accessed || process->stop.watched_address == breakpoint->range.address));
        }
        goal->is_accessed = false;
        /* A hit at an event's start, such as a system call's store, precedes those in the event. */
        goal->count += goal->is_hit && is_inside_event(scanner);
    }
    scanner->event = process->control->event;
}

static double get_timeout(const struct scanner *scanner)
{
    const struct replay_process *process = scanner->process;
    double timeout =
        scanner->anchor_deadline
            ? scanner->anchor_deadline - process->seconds
            : get_checkpoint_delay(process, scanner->expected_seconds - process->seconds);

    FOR_EACH_GOAL(goal, scanner)
    if (goal->breakpoint.conditions && goal->stop_count < STOPS_BEFORE_PROBE)
        timeout = MIN(timeout, CONDITION_PROBE_SECONDS);
    return isinf(timeout) ? 0 : MAX(timeout, 1e-3);
}

static bool resume_scan(struct scanner *scanner, GError **error)
{
    struct replay_process *process = scanner->process;
    struct position *target = get_target(scanner), *near_target = get_near_target(scanner);
    struct resume_request request = scanner->scan->request;
    struct thread_id thread = process->stop.thread;
    g_autoptr(breakpoint_set) set = breakpoint_set_new();
    g_autoptr(GArray) probes = g_array_new(false, false, sizeof(struct probe));
    bool is_at_goal = false, stops_at_next_event = near_target || scanner->anchor_deadline;
    uint64_t previous_pc = scanner->pc;
    double clock_offset = get_monotonic_seconds() - process->seconds;

    if (near_target && near_target->breakpoint.range.size &&
        !is_armed(&scanner->goals[TARGET_GOAL]))
        set_goal(scanner, &scanner->goals[TARGET_GOAL], &near_target->breakpoint);
    FOR_EACH_GOAL(goal, scanner)
    is_at_goal |= is_inside_event(scanner) && is_code_goal(goal) &&
                  goal->breakpoint.range.address == scanner->pc;
    if (is_at_goal || scanner->settling_step_count ||
        (near_target && near_target->kind == POSITION_STEP)) {
        request.action = RESUME_STEP;
        request.thread = is_inside_event(scanner) ? thread : near_target->stop.thread;
        stops_at_next_event = true;
    }
    bool is_single_step = request.action == RESUME_STEP && is_inside_event(scanner) &&
                          request.thread.tid == thread.tid;
    FOR_EACH_GOAL(goal, scanner)
    {
        goal->is_unmapped =
            goal->is_unmapped && !is_executable(process, goal->breakpoint.range.address);
        if (is_armed(goal) && !is_code_goal(goal))
            breakpoint_set_add(set, goal->breakpoint);
        else if (is_armed(goal) && !goal->is_unmapped &&
                 !(is_at_goal && goal->breakpoint.range.address == scanner->pc))
            add_code_goal(scanner, goal, is_inside_event(scanner) && !is_single_step, set, probes);
    }
    probes_install(process, probes, set);
    bool is_applied = apply_breakpoints(scanner, set, error);
    FOR_EACH_GOAL(goal, scanner)
    stops_at_next_event |= goal->is_unmapped;
    uint64_t stop_event = stops_at_next_event || probes->len ? scanner->event + 1
                          : target                           ? target->event
                                                             : 0;

    if (is_applied)
        replay_resume_once(process, &request, stop_event,
                           is_single_step ? 0 : get_timeout(scanner));
    /* rr stops for good at an exec. */
    scanner->is_final = replay_is_at_end(process) ||
                        (!process->stop.signal && !process->control->is_interrupt_sent);
    process->has_faulted_in_probe |= !probes_remove(process, probes);
    if (!is_applied || process->is_broken)
        return is_applied && replay_check_status(process, error);
    count_probe_hits(scanner, probes, thread);

    const struct stop_event *stop = &process->stop;
    bool has_stepped = request.action == RESUME_STEP && stop->thread.tid == request.thread.tid &&
                       stop->signal && !stop_is_breakpoint(stop);
    scanner->stepped_tid = has_stepped ? stop->thread.tid : 0;
    scanner->pc = replay_is_alive(process) ? replay_read_pc(process) : 0;
    if (is_inside_event(scanner) && !scanner->is_final &&
        (has_stepped || stop->kind == STOP_WATCHPOINT))
        finish_string_instruction(scanner, is_single_step && scanner->pc == previous_pc);
    print_debug_message("%s at %.3f s: event %lu%s, thread %d, signal %d, pc %#lx, %u probes",
                        request.action == RESUME_STEP ? "stepped" : "ran", process->seconds,
                        process->control->event, is_inside_event(scanner) ? "" : " (start)",
                        stop->thread.tid, stop->signal, scanner->pc, probes->len);
    scanner->is_signal = !scanner->is_final && stop->signal &&
                         (stop->signal != SIGTRAP || (stop->kind == STOP_SIGNAL && !has_stepped));
    examine_goals(scanner, !scanner->is_final &&
                               (stop->signal || !is_single_step || scanner->pc != previous_pc));
    FOR_EACH_GOAL(goal, scanner)
    if (goal->breakpoint.conditions && !stop->signal && is_inside_event(scanner))
        goal->stop_count = STOPS_BEFORE_PROBE; /* the event is long, so a probe is worthwhile */
    /* A checkpoint also saves the time that the stops take. */
    process->schedule.previous_seconds -= get_monotonic_seconds() - process->seconds - clock_offset;
    return true;
}

/* Once found, the state becomes a hit whose conditions exclude the earlier, similar states. */
static bool match_state(struct scanner *scanner, struct position *target)
{
    struct replay_process *process = scanner->process;
    const struct checkpoint *reference = checkpoint_find_at(process, target);
    g_autoptr(GArray) differences =
        reference
            ? compare_memory(process->control->pid, reference->pid, get_probe_data_address(process))
            : NULL;

    if (differences && differences->len)
        scanner->goals[TARGET_GOAL].breakpoint.conditions = target->breakpoint.conditions =
            condition_match_words(target->breakpoint.conditions, differences);
    else if (differences)
        position_rebase(target, POSITION_HIT, process->position, 1);
    return target->kind == POSITION_HIT;
}

static bool is_target_reached(struct scanner *scanner)
{
    struct position *target = get_target(scanner);
    const struct goal *goal = &scanner->goals[TARGET_GOAL];

    switch (target ? target->kind : POSITION_MARK) {
    case POSITION_EVENT:
        return scanner->event >= target->event && !is_inside_event(scanner);
    case POSITION_END:
        return scanner->is_final;
    case POSITION_CALL:
        return has_call_number(goal, target->count);
    case POSITION_STATE:
        return goal->is_hit && match_state(scanner, target);
    case POSITION_HIT:
        return goal->is_hit && goal->count == target->count;
    case POSITION_STEP:
        return get_near_target(scanner) && scanner->stepped_tid == target->stop.thread.tid;
    default:
        return false;
    }
}

static void count_state_hits(struct scanner *scanner, struct position *position)
{
    struct scan *scan = scanner->scan;
    struct stop_event stop = scanner->process->stop;
    bool is_excluded = scan->excludes_end && position == scan->end;
    bool is_hit = scanner->is_signal && scan->counts_signals && !is_excluded, is_slow_hit = false;

    for (guint i = FIRST_SEARCH_GOAL; i < scanner->goal_count; i++) {
        const struct goal *goal = &scanner->goals[i];

        if (!goal->is_hit || (is_excluded && is_code_goal(goal)))
            continue;
        /* In reverse, a breakpoint comes before the store that precedes it. gdb notices both. */
        if (!scanner->is_signal && (!is_hit || is_code_goal(goal) == (bool)scan->end))
            stop = describe_hit(goal, stop.thread);
        is_hit = true;
        is_slow_hit |= !is_code_goal(goal) || goal->stop_count > STOPS_BEFORE_PROBE;
    }
    scanner->slow_hit_count += is_slow_hit;
    if (is_hit && is_thread_counted(scanner, stop.thread)) {
        scan->hit_count++;
        record_hit(scan, position, stop);
    }
}

static void arrive_at_target(struct scanner *scanner)
{
    struct replay_process *process = scanner->process;
    struct position *target = get_target(scanner);

    /* A step back from `target` then needs no search. */
    if (has_requested_step(scanner) && target->kind == POSITION_HIT &&
        target->parent == process->position) {
        position_rebase(target, POSITION_STEP, process->position, 0);
        target->breakpoint = (struct breakpoint){0};
    }
    pass_position(scanner, target);
    target->seconds = MIN(target->seconds, process->seconds);
    process->schedule.previous_seconds += target->seconds - process->seconds;
    process->seconds = target->seconds;
    set_goal(scanner, &scanner->goals[TARGET_GOAL], NULL);
    g_ptr_array_remove_index(scanner->path, scanner->path->len - 1);
}

static void create_checkpoint(struct scanner *scanner, struct position *position)
{
    pass_position(scanner, position);
    if (position->kind == POSITION_END || !checkpoint_create(scanner->process))
        return;
    scanner->anchor_deadline = 0;
    set_goal(scanner, &scanner->goals[ANCHOR_GOAL], NULL);
}

/* rr's stubs for patched system calls have neither symbols nor unwind information. */
static bool is_in_anonymous_code(const struct scanner *scanner)
{
    g_autoptr(GArray) regions = read_regions(scanner->process->control->pid);
    const struct region *region = find_region(regions, scanner->pc);

    return region && !region->inode;
}

/* With no event, call or hit nearby, a checkpoint itself defines the position. Returns it, or NULL.
 */
static struct position *settle_at_state(struct scanner *scanner)
{
    struct replay_process *process = scanner->process;

    /* A stop in rr's page changes rcx, until the caller of the system call stub overwrites it. */
    if (scanner->pc - RR_PAGE < PAGE_SIZE)
        scanner->settling_step_count = 0;
    if (scanner->settling_step_count++ < MIN_SETTLING_STEPS || !scanner->stepped_tid ||
        (scanner->settling_step_count < MAX_SETTLING_STEPS &&
         (!probe_is_possible(process, scanner->pc) || is_in_anonymous_code(scanner))))
        return NULL;
    struct goal goal = {
        .breakpoint = {BREAK_SOFTWARE, {scanner->pc, 1}, condition_match_registers(process)}};
    struct position *position = make_position(scanner, POSITION_STATE, &goal, process->stop);

    create_checkpoint(scanner, position);
    return position;
}

static void update_expected_stop(struct scanner *scanner)
{
    struct replay_process *process = scanner->process;
    double estimate = scanner->scan->end ? INFINITY : estimate_seconds_to_goal(process);

    if (scanner->scan->end)
        scanner->expected_seconds = scanner->scan->end->seconds;
    else if (!isinf(estimate))
        scanner->expected_seconds = process->seconds + estimate;
}

/* A step back replays the way to scan->end several times, so a checkpoint near it soon pays off. */
static bool is_checkpoint_profitable(const struct scanner *scanner, double remaining_seconds)
{
    const struct replay_process *process = scanner->process;
    double elapsed = process->seconds - process->schedule.previous_seconds;

    return scanner->scan->end && scanner->scan->end->event == scanner->event &&
           remaining_seconds < elapsed &&
           elapsed > MAX(process->schedule.fork_seconds, MIN_ANCHOR_SECONDS) &&
           !isinf(get_checkpoint_delay(process, remaining_seconds));
}

/* `position` is the current state's, or NULL. */
static void schedule_checkpoint(struct scanner *scanner, struct position *position)
{
    struct replay_process *process = scanner->process;

    if (!scanner->anchor_deadline && (!process->stop.signal || scanner->scan->end))
        update_expected_stop(scanner);
    double remaining = scanner->expected_seconds - process->seconds;
    if (position && is_checkpoint_profitable(scanner, remaining)) {
        create_checkpoint(scanner, position);
        return;
    }
    if (!scanner->anchor_deadline && get_checkpoint_delay(process, remaining) > 0)
        return;
    if (!scanner->anchor_deadline) {
        scanner->anchor_deadline =
            process->seconds + (remaining < 0
                                    ? MAX_ANCHOR_SECONDS
                                    : CLAMP(remaining / 2, MIN_ANCHOR_SECONDS, MAX_ANCHOR_SECONDS));
        if (markers_locate(process)) {
            scanner->anchor_call = read_last_call(process) + 1;
            set_goal(scanner, &scanner->goals[ANCHOR_GOAL],
                     &make_marker_watchpoint(get_begin_marker(process, scanner->anchor_call)));
        }
    }
    if (position)
        create_checkpoint(scanner, position);
    else if (process->seconds >= scanner->anchor_deadline)
        position_unref(settle_at_state(scanner));
}

static bool is_limit_reached(const struct scanner *scanner)
{
    const struct scan *scan = scanner->scan;

    return (scan->hit_limit && scan->hit_count >= scan->hit_limit) ||
           (scan->step_limit && scanner->step_count >= scan->step_limit) ||
           (scan->slow_hit_limit && scanner->slow_hit_count >= scan->slow_hit_limit);
}

static bool run_scan(struct scanner *scanner, GError **error)
{
    struct replay_process *process = scanner->process;
    struct scan *scan = scanner->scan;

    while (resume_scan(scanner, error)) {
        bool has_arrived = is_target_reached(scanner);
        struct position *target = get_target(scanner);
        g_autoptr(replay_position) position =
            has_arrived ? position_ref(target) : identify_state(scanner);

        if (target && !has_arrived && (scanner->event > target->event || scanner->is_final)) {
            pass_position(scanner, position ? position : process->position);
            return replay_set_error(process, error, "diverged when it was replayed again");
        }
        if (position)
            count_state_hits(scanner, position);
        if (has_arrived)
            arrive_at_target(scanner);
        scan->has_reached_end = scan->end ? !scanner->path->len : scanner->is_final;
        if (has_requested_step(scanner) && !scan->has_reached_end) {
            struct scanned_step step = {.position = position};

            scanner->step_count++;
            pass_position(scanner, position);
            if (scan->steps && replay_take_snapshot(process, step.registers) &&
                position_ref(position))
                g_array_append_val(scan->steps, step);
        }
        if (process->is_interrupted && !position)
            position = settle_at_state(scanner);
        if (position &&
            (scan->has_reached_end || is_limit_reached(scanner) || process->is_interrupted)) {
            pass_position(scanner, position);
            if (!scanner->is_final && !get_checkpoint_delay(process, INFINITY))
                checkpoint_create(process);
            return replay_check_status(process, error);
        }
        if (!process->is_interrupted)
            schedule_checkpoint(scanner, position);
    }
    return false;
}

bool scan_forward(struct replay_process *process, struct scan *scan, GError **error)
{
    g_autoptr(GPtrArray) path = g_ptr_array_new_with_free_func((GDestroyNotify)position_unref);
    guint goal_count = FIRST_SEARCH_GOAL + (scan->breakpoints ? scan->breakpoints->len : 0);
    g_autofree struct goal *goals = g_new0(struct goal, goal_count);
    struct scanner scanner = {process,
                              scan,
                              goals,
                              goal_count,
                              path,
                              process->control->event,
                              .expected_seconds = INFINITY};

    for (struct position *node = scan->end; node && !position_is_same(node, process->position);
         node = position_is_relative(node) ? node->parent : NULL)
        g_ptr_array_add(path, position_ref(node));
    if ((scan->has_reached_end = scan->end && !path->len))
        return true;
    process->stop = process->position->stop;
    replay_select_stopped_thread(process);
    scanner.pc = replay_read_pc(process);
    if (scan->request.action == RESUME_STEP && scan->request.thread.tid <= 0)
        scan->request.thread = process->stop.thread;
    for (guint i = FIRST_SEARCH_GOAL; i < goal_count; i++)
        set_goal(&scanner, &goals[i], breakpoint_set_get(scan->breakpoints, i - FIRST_SEARCH_GOAL));
    if (scan->end)
        update_expected_stop(&scanner);
    bool succeeded = run_scan(&scanner, error);

    FOR_EACH_GOAL(goal, &scanner)
    g_clear_pointer(&goal->value, g_bytes_unref);
    return succeeded;
}
