/* Hits are counted in the intervals between checkpoints, as far back as a move requires. */
#include "replay/hit_history.h"

#include "replay/checkpoints.h"
#include "replay/execution.h"
#include "replay/last_definition.h"
#include "replay/scan.h"

enum { MAX_EMPTY_INTERVALS = 2 };

void hit_history_init(struct hit_history *history, struct replay_process *process)
{
    *history = (struct hit_history){
        process, add_code_breakpoint(breakpoint_set_new(), replay_read_pc(process), 0),
        .tid = process->stop.thread.tid};
    *array_append(history->intervals) = (struct hit_interval){position_ref(process->position), 0};
}

void hit_history_clear(struct hit_history *history)
{
    ARRAY_FOREACH (interval, history->intervals)
        position_unref(interval->start);
    array_free(history->intervals);
    g_array_unref(history->breakpoints);
}

/* Runs from `start` towards `end`, for at most `*hit_count` hits unless that is 0, and counts them.
 */
static bool scan_hits(struct hit_history *history, struct position *start, struct position *end,
                      uint64_t *hit_count, GError **error)
{
    struct scan scan = {end, history->breakpoints, history->tid, .hit_limit = *hit_count};
    bool succeeded = replay_go_to(history->process, start, error) &&
                     scan_forward(history->process, &scan, error);

    position_unref(scan.last_hit);
    *hit_count = scan.hit_count;
    return succeeded;
}

static bool add_earlier_interval(struct hit_history *history, GError **error)
{
    struct hit_interval last = history->intervals.items[history->intervals.count - 1];
    const struct checkpoint *checkpoint = checkpoint_find_before(history->process, last.start);
    g_autoptr(replay_position) start = position_ref(checkpoint ? checkpoint->position : NULL);
    uint64_t hit_count = 0;

    if (start && !scan_hits(history, start, last.start, &hit_count, error))
        return false;
    history->empty_count = !start ? MAX_EMPTY_INTERVALS : hit_count ? 0 : history->empty_count + 1;
    if (start)
        *array_append(history->intervals) =
            (struct hit_interval){position_ref(start), last.hit_count + hit_count};
    return true;
}

bool hit_history_go_back(struct hit_history *history, uint64_t distance, bool *is_reached,
                         GError **error)
{
    uint32_t index = 0;

    *is_reached = !distance;
    if (!distance)
        return replay_go_to(history->process, history->intervals.items->start, error);
    while (history->intervals.items[index].hit_count <= distance) {
        if (index + 1 < history->intervals.count)
            index++;
        else if (history->empty_count >= MAX_EMPTY_INTERVALS)
            return true;
        else if (!add_earlier_interval(history, error))
            return false;
    }
    const struct hit_interval *interval = &history->intervals.items[index];
    uint64_t hit_count = interval->hit_count - distance;

    *is_reached = true;
    return scan_hits(history, interval->start, interval[-1].start, &hit_count, error);
}
