/*
 * A watchpoint does not trigger when a message writes the value that memory already had, and cannot
 * identify the message that a copy belongs to. The journal has every receive buffer, so it can.
 * Operations that write the same memory may not overlap in time, so their starts give their order.
 */
#include "replay/delivery.h"

#include "replay/execution.h"
#include "replay/value.h"

struct flow find_last_delivery(struct analysis *analysis, struct replay_process *process,
                               struct memory_range range)
{
    struct call_id id = {replay_get_rank(process), read_last_call(process)};
    struct flow flow;

    for (id.number = MIN(id.number, analysis_get_call_count(analysis, id.rank)); id.number;
         id.number--) {
        if (!find_flow(analysis, id, range.address, range.size, &flow))
            continue;
        if (flow.is_certain && flow.completed_by &&
            is_marker_reached(process, get_return_marker(process, flow.completed_by)))
            return flow;
        array_free(flow.sources);
    }
    return (struct flow){0};
}

struct flow find_active_delivery(struct analysis *analysis, struct call_id id, uint32_t since,
                                 struct memory_range range)
{
    uint32_t active_call = id.number;
    struct flow flow;

    for (id.number = MIN(id.number, analysis_get_call_count(analysis, id.rank)); id.number > since;
         id.number--) {
        if (!find_flow(analysis, id, range.address, range.size, &flow))
            continue;
        if (!flow.completed_by || flow.completed_by >= active_call)
            return flow;
        array_free(flow.sources);
    }
    return (struct flow){0};
}

enum { MAX_CHANGES = 4096 };

/* A window's target makes no call for a read, so the journals only bound its time. */
struct value_scan {
    struct memory_range range;
    const void *value;
    uint32_t first_call, last_call;
    bool has_last_call_returned;
    uint32_t max_matches, match_count; /* periods in which `range` equals `value` */
    bool is_complete;
};

static bool scan_values(struct replay_process *process, struct value_scan *scan, GError **error)
{
    struct call_marker end = (scan->has_last_call_returned ? get_return_marker : get_begin_marker)(
        process, scan->last_call);
    g_autoptr(breakpoint_set) breakpoints =
        breakpoint_set_add(breakpoint_set_new(), make_marker_watchpoint(end));
    bool was_equal = false;

    breakpoint_set_add(breakpoints, (struct breakpoint){WATCH_WRITE, scan->range, 0});
    scan->match_count = 0;
    for (int stop_count = 0; stop_count < MAX_CHANGES; stop_count++) {
        uint8_t bytes[MAX_WATCH_SIZE];
        bool is_equal = replay_read_memory(process, scan->range.address, bytes, scan->range.size) &&
                        memcmp(bytes, scan->value, scan->range.size) == 0;

        scan->match_count += is_equal && !was_equal;
        was_equal = is_equal;
        scan->is_complete = is_marker_reached(process, end) || replay_is_at_end(process);
        if (scan->is_complete || scan->match_count == scan->max_matches)
            break;
        if (!replay_run(process, breakpoints, &(struct resume_request){.action = RESUME_CONTINUE},
                        error))
            return false;
    }
    return true;
}

/* Returns a new replay, stopped where the scan ended. */
static struct replay_process *run_scan(struct replay_engine *engine, int rank,
                                       struct value_scan *scan, GError **error)
{
    struct replay_process *process = start_at_call(engine, rank, scan->first_call, error);

    if (process && !scan_values(process, scan, error))
        g_clear_pointer(&process, replay_release);
    return process;
}

bool find_window_read(struct analysis *analysis, struct replay_engine *engine,
                      const struct flow *flow, const void *value, struct replay_process **result,
                      GError **error)
{
    struct window_access access = get_window_access(analysis, flow->call);
    struct access_order *order = access_order_new(
        analysis, analysis_get_call(analysis, flow->call).context, flow->call.rank, access.target);
    struct call_interval interval = access_order_get_interval(order, &access);
    struct call_id last = {access.target,
                           MIN(interval.last, analysis_get_call_count(analysis, access.target))};
    struct value_scan scan = {
        {flow->sources.items->address, flow->size}, value,           interval.first, last.number,
        analysis_get_call(analysis, last).returned, .max_matches = 2};

    access_order_free(order);
    *result = run_scan(engine, access.target, &scan, error);
    if (!*result)
        return false;
    g_clear_pointer(result, replay_release);
    if (scan.match_count != 1 || !scan.is_complete)
        return true;
    scan.max_matches = 1;
    *result = run_scan(engine, access.target, &scan, error);
    return *result;
}
