/*
 * The replay stops only at the sampled calls, and compares memory between them. Where something
 * changed, a second replay watches that address, to find the store and so its cause.
 */
#include "replay/buffer_samples.h"

#include "replay/address_space.h"
#include "replay/call_markers.h"
#include "replay/execution.h"
#include "replay/modules.h"

enum { MAX_SNAPSHOT_SIZE = 4 << 20, MAX_EXAMINED_STORES = 16, MAX_ALLOCATOR_DEPTH = 6 };

#define get_snapshot_size(sample) MIN((sample)->high - (sample)->low, MAX_SNAPSHOT_SIZE)

static bool is_readable(struct replay_process *process, uint64_t address)
{
    return replay_read_data(process, address, &(char){0}, 1);
}

static bool has_byte_in_range(const struct buffer_sample *sample, uint64_t low, uint64_t high)
{
    ARRAY_FOREACH (run, sample->runs)
        if (run->low < high && low < run->high)
            return true;
    return false;
}

static enum buffer_fault check_bounds(struct allocation_finder *finder,
                                      struct buffer_sample *sample)
{
    const struct allocation *allocation = &sample->allocation;

    if (allocation->kind == ALLOCATION_FREE)
        return FAULT_UNALLOCATED;
    if (sample->has_basic_type && allocation->variable && sample->high > allocation->variable_high)
        return FAULT_VARIABLE_OVERRUN;
    /* The word after a frame or a chunk belongs to no variable. */
    if (allocation->kind > ALLOCATION_STATIC &&
        has_byte_in_range(sample, allocation->high, allocation->high + sizeof(uint64_t)))
        return FAULT_OVERRUN;
    if (sample->runs.count && !is_readable(finder->process, sample->low))
        return FAULT_UNMAPPED_START;
    if (sample->runs.count && !is_readable(finder->process, sample->high - 1))
        return FAULT_UNMAPPED_END;
    if (allocation->kind == ALLOCATION_HEAP && sample->high > allocation->high &&
        find_allocation(finder, sample->high - 1, sample->high).kind == ALLOCATION_FREE)
        return FAULT_OVERRUN;
    return FAULT_NONE;
}

/* Returns new memory, or NULL if the buffer is not mapped. */
static uint8_t *read_snapshot(struct replay_process *process, const struct buffer_sample *sample)
{
    g_autofree uint8_t *bytes = g_malloc(get_snapshot_size(sample));

    return replay_read_data(process, sample->low, bytes, get_snapshot_size(sample))
               ? g_steal_pointer(&bytes)
               : NULL;
}

static void take_snapshot(struct replay_process *process, struct buffer_sample *sample,
                          uint32_t call)
{
    g_free(sample->snapshot);
    sample->snapshot = read_snapshot(process, sample);
    sample->snapshot_call = call;
}

static uint64_t find_changed_byte(const struct buffer_sample *sample, const uint8_t *bytes)
{
    ARRAY_FOREACH (run, sample->runs) {
        uint64_t start = run->low - sample->low,
                 end = MIN(run->high - sample->low, get_snapshot_size(sample));

        if (start >= end || memcmp(bytes + start, sample->snapshot + start, end - start) == 0)
            continue;
        while (bytes[start] == sample->snapshot[start])
            start++;
        return sample->low + start;
    }
    return 0;
}

static void set_change(struct buffer_sample *sample, enum buffer_fault fault, uint64_t address,
                       uint32_t after_call, uint32_t before_call)
{
    sample->pending_fault = fault;
    sample->changed_address = address;
    sample->changed_after = after_call;
    sample->changed_before = before_call;
}

static void compare_snapshot(struct replay_process *process, struct buffer_sample *sample,
                             uint32_t call)
{
    g_autofree uint8_t *bytes = sample->snapshot ? read_snapshot(process, sample) : NULL;
    uint64_t address = bytes ? find_changed_byte(sample, bytes) : 0;

    if (address && !sample->pending_fault)
        set_change(sample, FAULT_MODIFIED, address, sample->snapshot_call, call);
    g_clear_pointer(&sample->snapshot, g_free);
}

static void start_sample(struct allocation_finder *finder, struct buffer_sample *sample)
{
    sample->allocation = find_allocation(finder, sample->low, sample->high);
    sample->start_fault = check_bounds(finder, sample);
    sample->has_started = sample->use.end_call > sample->use.call && !sample->start_fault &&
                          is_readable(finder->process, sample->low);
    if (!sample->has_started)
        return;
    sample->guards = read_guards(finder, &sample->allocation);
    if (!sample->use.is_written && !sample->use.is_window)
        take_snapshot(finder->process, sample, sample->use.call);
}

static void end_sample(struct allocation_finder *finder, struct buffer_sample *sample,
                       uint32_t call)
{
    if (sample->use.is_window && sample->pending_fault)
        return;
    uint64_t guard = find_changed_guard(finder, &sample->allocation, &sample->guards);

    sample->detected_at = call;
    if (!is_readable(finder->process, sample->low))
        set_change(sample, FAULT_FREED, 0, 0, 0);
    else if (guard && sample->allocation.kind == ALLOCATION_FRAME)
        set_change(sample, FAULT_RETURNED, 0, 0, 0);
    else if (guard)
        set_change(sample, FAULT_FREED, guard, sample->use.call, call);
}

static void apply_event(struct allocation_finder *finder, const struct sample_event *event)
{
    struct buffer_sample *sample = event->sample;

    if (event->action == SAMPLE_START)
        start_sample(finder, sample);
    else if (sample->has_started && event->action == SAMPLE_SNAPSHOT)
        take_snapshot(finder->process, sample, event->call);
    else if (sample->has_started && event->action == SAMPLE_COMPARE)
        compare_snapshot(finder->process, sample, event->call);
    else if (sample->has_started)
        end_sample(finder, sample, event->call);
}

static bool run_events(struct rank_check *check, struct allocation_finder *finder)
{
    struct replay_process *process = finder->process;
    struct call_marker current = {0};

    ARRAY_FOREACH (event, check->events) {
        struct call_marker marker = event->action == SAMPLE_SNAPSHOT
                                        ? get_return_marker(process, event->call)
                                        : get_begin_marker(process, event->call);

        if (marker.address != current.address || marker.call != current.call) {
            /* With threads or callbacks, a call can begin before the previous one returns. */
            if (is_marker_reached(process, marker)) {
                g_clear_pointer(&event->sample->snapshot, g_free);
                continue;
            }
            if (!run_to_marker(process, marker, &check->error))
                return false;
            replay_select_stopped_thread(process);
            current = marker;
        }
        apply_event(finder, event);
    }
    return true;
}

static bool is_in_free(struct allocation_finder *finder, const GArray *frames)
{
    for (guint i = 0; i < MIN(frames->len, MAX_ALLOCATOR_DEPTH); i++) {
        uint64_t address = read_frame_address(finder->process, frames, i);
        Dwfl_Module *module = dwfl_addrmodule(finder->modules, address);
        const char *path = get_snapshot_frame(frames, i)->module,
                   *name = module ? dwfl_module_addrname(module, address) : NULL;

        if (path && name && strstr(path, "/libc") &&
            (g_str_has_suffix(name, "free") || g_str_has_suffix(name, "realloc")))
            return true;
    }
    return false;
}

static bool is_in_mpi(const GArray *frames)
{
    for (guint i = 0; i < frames->len; i++) {
        const char *path = get_snapshot_frame(frames, i)->module;

        if (path && (strstr(path, "/librrmpi.so") || strstr(path, "/libmpi")))
            return true;
    }
    return false;
}

/* Returns whether the store at which the replay has stopped confirms a fault of `sample`. */
static bool classify_store(struct allocation_finder *finder, struct buffer_sample *sample,
                           int starting_tid)
{
    replay_select_stopped_thread(finder->process);
    g_autoptr(GArray) frames = replay_unwind_modules(finder->process, finder->modules, 0);

    if (is_in_free(finder, frames) && !is_in_mpi(frames))
        sample->pending_fault = FAULT_FREED;
    /* MPI may fill a receive buffer in a thread of its own. */
    else if (sample->pending_fault == FAULT_FREED ||
             (sample->use.is_written &&
              (is_in_mpi(frames) || finder->process->stop.thread.tid != starting_tid)))
        return false;
    sample->store_frames = replay_unwind_frames(finder->process, 0);
    return true;
}

static bool find_store(struct allocation_finder *finder, struct buffer_sample *sample,
                       GError **error)
{
    struct replay_process *process = finder->process;

    if (!replay_rewind(process, sample->changed_after, error) ||
        !markers_run_until_loaded(process, error) ||
        !run_to_marker(process, get_begin_marker(process, sample->changed_after), error))
        return false;
    struct call_marker end = get_begin_marker(process, sample->changed_before);
    size_t size = sample->pending_fault == FAULT_FREED ? sizeof(uint64_t) : 1;
    g_autoptr(breakpoint_set) watchpoints =
        breakpoint_set_add(breakpoint_set_new(), make_marker_watchpoint(end));
    int tid = process->stop.thread.tid;

    breakpoint_set_add(watchpoints,
                       (struct breakpoint){WATCH_WRITE, {sample->changed_address, size}, 0});
    for (int store_count = 0; store_count < MAX_EXAMINED_STORES;) {
        if (!replay_continue(process, watchpoints, error))
            return false;
        if (is_marker_reached(process, end))
            break;
        if (process->stop.watched_address - sample->changed_address >= size)
            continue;
        if (classify_store(finder, sample, tid))
            break;
        store_count++;
    }
    return true;
}

/* Only one change for each call site is traced. A send buffer's change needs no confirmation. */
static void confirm_changes(struct rank_check *check, struct allocation_finder *finder)
{
    g_autoptr(GHashTable) attempt_counts = NULL;

    ARRAY_FOREACH (sample, check->samples) {
        if (!sample->changed_address)
            continue;
        if (finder->process && !check->error &&
            int_map_increment(&attempt_counts, sample->site) == 1)
            find_store(finder, sample, &check->error);
        if (!sample->store_frames &&
            (sample->use.is_written || sample->pending_fault == FAULT_FREED))
            sample->pending_fault = FAULT_NONE;
    }
}

void examine_samples(struct rank_check *check)
{
    struct allocation_finder finder = {
        .process = replay_start(&check->engine, check->view.ranks->number, &check->error)};

    if (finder.process && markers_run_until_loaded(finder.process, &check->error))
        run_events(check, &finder);
    confirm_changes(check, &finder);
    ARRAY_FOREACH (sample, check->samples)
        g_clear_pointer(&sample->snapshot, g_free);
    allocation_finder_clear(&finder);
    replay_free(finder.process);
}
