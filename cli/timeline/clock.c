/*
 * Makes call times causal. The journal's times are sampled from clocks that may be skewed, so a
 * receive can appear to end before its send starts. Such a receive is delayed, and the following
 * calls are compressed until their times equal the sampled ones again.
 */
#include "cli/timeline/model.h"

/* The minimum length of a call, gap or message latency, so that each is visible at full zoom. */
enum { MIN_NANOSECONDS = 10 };

/* The time of a thread's latest event, before and after correction. */
struct thread_time {
    int64_t sampled, corrected;
};

struct cursor {
    struct call call; /* the last call whose start time is set */
    bool is_in_call;  /* the end time of `call` is not set yet */
    uint32_t transfer_index;
    int64_t earliest_end;
    GArray *threads;  /* struct thread_time */
    bool is_on_stack; /* on the stack of ranks, each of which depends on a send of the next */
    uint32_t target;  /* the call whose start time the previous rank on the stack needs */
};

struct clock {
    struct timeline_model *model;
    struct cursor *cursors;
    double first_start;
};

/* Advances the thread of cursor->call to the sampled `seconds`. Returns the corrected time. */
static int64_t advance_thread(const struct clock *clock, struct cursor *cursor, double seconds)
{
    struct thread_time *time =
        &g_array_index(cursor->threads, struct thread_time, cursor->call.thread);
    int64_t sampled = (int64_t)((seconds - clock->first_start) * 1e9);
    int64_t compressed = time->corrected + MAX(MIN_NANOSECONDS, (sampled - time->sampled) / 2);

    *time = (struct thread_time){sampled, MAX(MAX(sampled, compressed), cursor->earliest_end)};
    return time->corrected;
}

static void start_next_call(struct clock *clock, int rank)
{
    struct cursor *cursor = &clock->cursors[rank];
    struct track *track = &clock->model->tracks[rank];
    struct call_id id = {rank, cursor->call.id.number + 1};

    cursor->call = analysis_get_call(clock->model->analysis, id);
    cursor->is_in_call = true;
    cursor->transfer_index = 0;
    cursor->earliest_end = 0;
    track->thread_count = MAX(track->thread_count, cursor->call.thread + 1);
    g_array_set_size(cursor->threads, track->thread_count);
    track->times[id.number].start = advance_thread(clock, cursor, cursor->call.start);
}

/* Sets the end time of cursor->call, or returns the send whose start time must be set first. */
static struct call_id try_end_call(struct clock *clock, struct cursor *cursor)
{
    struct timeline_model *model = clock->model;
    const struct call *call = &cursor->call;

    for (; cursor->transfer_index < count_transfers(call); cursor->transfer_index++) {
        struct transfer transfer = get_transfer_at(model->analysis, call, cursor->transfer_index);

        if (!is_transfer_received_in(&transfer, call))
            continue;
        const struct cursor *sender = &clock->cursors[transfer.match.rank];
        if (sender->call.id.number >= transfer.match.number)
            cursor->earliest_end =
                MAX(cursor->earliest_end,
                    model_get_interval(model, transfer.match).start + MIN_NANOSECONDS);
        else if (!sender->is_on_stack) /* otherwise another thread of the sender made the send */
            return transfer.match;
    }
    int64_t end = advance_thread(clock, cursor, call->end);
    model_get_interval(model, call->id).end = end;
    model->duration = MAX(model->duration, end);
    cursor->is_in_call = false;
    return (struct call_id){0};
}

static void set_rank_times(struct clock *clock, int first_rank, int *stack)
{
    int depth = 0;

    stack[0] = first_rank;
    clock->cursors[first_rank].target = UINT32_MAX;
    while (depth >= 0) {
        int rank = stack[depth];
        struct cursor *cursor = &clock->cursors[rank];
        uint32_t number = cursor->call.id.number;

        cursor->is_on_stack =
            number < cursor->target &&
            (cursor->is_in_call || number < clock->model->tracks[rank].call_count);
        if (!cursor->is_on_stack) {
            depth--;
        } else if (!cursor->is_in_call) {
            start_next_call(clock, rank);
        } else {
            struct call_id send = try_end_call(clock, cursor);

            if (send.number) {
                stack[++depth] = send.rank;
                clock->cursors[send.rank].target = send.number;
            }
        }
    }
}

void clock_set_times(struct timeline_model *model)
{
    g_autofree struct cursor *cursors = g_new0(struct cursor, model->track_count);
    g_autofree int *stack = g_new(int, model->track_count);
    struct clock clock = {model, cursors, __builtin_inf()};

    for (int rank = 0; rank < model->track_count; rank++) {
        struct track *track = &model->tracks[rank];

        track->times = g_new(struct interval, track->call_count + 1UL);
        track->thread_count = 1;
        cursors[rank].threads = g_array_new(false, true, sizeof(struct thread_time));
        if (track->call_count)
            clock.first_start =
                MIN(clock.first_start,
                    analysis_get_call(model->analysis, (struct call_id){rank, 1}).start);
    }
    model->origin = analysis_get_epoch(model->analysis) + clock.first_start;
    for (int rank = 0; rank < model->track_count; rank++)
        set_rank_times(&clock, rank, stack);
    for (int rank = 0; rank < model->track_count; rank++)
        g_array_unref(cursors[rank].threads);
}
