/* The cut stays the same for as long as the session only moves between its positions. */
#include "cli/gdb/cut_commands.h"

#include "analysis/consistent_cut.h"
#include "cli/format/progress_bar.h"
#include "replay/call_markers.h"
#include "replay/execution.h"
#include "replay/parallel.h"

/* seek_call starts from before the previous call. The engine keeps 16 idle replays. */
enum { SEEK_MARGIN_CALLS = 2, MAX_BATCH_SIZE = 12 };

struct position_signature {
    struct call_id call;
    uint64_t registers[REGISTER_COUNT];
};

struct session_cut {
    uint64_t *progress; /* by rank number */
    struct saved_position anchor;
    struct position_signature last_arrival;
    /* Set by begin_cut: */
    int first_rank;
    size_t batch_size;
    guint history_length;
};

static struct position_signature read_signature(struct session *session)
{
    struct position_signature signature = {.call = session_get_call(session)};

    if (replay_is_alive(session->process))
        replay_read_registers(session->process, signature.registers);
    return signature;
}

static bool is_at_cut(struct session *session)
{
    struct position_signature current = read_signature(session);

    return session->cut->progress && current.call.rank != session->cut->anchor.call.rank &&
           memcmp(&current, &session->cut->last_arrival, sizeof current) == 0;
}

static void update_cut(struct session *session)
{
    struct analysis *analysis = session_get_analysis(session);
    struct call_id id = session_get_call(session);

    if (!session->cut)
        session->cut = g_new0(struct session_cut, 1);
    if (is_at_cut(session))
        return;
    id.number = MIN(id.number, analysis_get_call_count(analysis, id.rank));
    struct cut_anchor anchor = {id.rank, id.number, get_progress_after(id.number),
                                replay_is_at_end(session->process)};

    if (id.number && session->at_call)
        anchor.progress = get_progress_before(id.number);
    else if (session_is_inside_call(session, id))
        anchor.progress = get_progress_inside(id.number);
    g_free(session->cut->progress);
    position_unref(session->cut->anchor.position);
    session->cut->progress = find_consistent_cut(analysis, session->recording, anchor);
    session->cut->anchor = session_save_position(session);
}

/* The call that `rank` is at or in. It is the last one if the rank is past all of them. */
static struct call_id get_cut_call(struct session *session, int rank)
{
    return (struct call_id){rank, MIN(session->cut->progress[rank] / 2 + 1,
                                      analysis_get_call_count(session->analysis, rank))};
}

static bool seek_to_cut(struct session *session, int rank)
{
    struct call_id id = get_cut_call(session, rank);
    uint64_t progress = session->cut->progress[rank];

    if (!session_seek(session, id))
        return false;
    if (!id.number || progress == get_progress_before(id.number))
        return true;
    struct replay_process *process = session->process;
    g_autoptr(breakpoint_set) empty_set = breakpoint_set_new();

    session->at_call = 0;
    if (progress == get_progress_inside(id.number))
        return run_to_marker(process, get_begin_marker(process, id.number), &session->error);
    while (!replay_is_at_end(process) &&
           replay_run(process, empty_set, &(struct resume_request){0}, &session->error))
        continue;
    return !session->error;
}

static bool move_to_cut(struct session *session, const struct move *move)
{
    struct session_cut *cut = session->cut;
    bool succeeded = move->call.rank == cut->anchor.call.rank
                         ? session_restore(session, &cut->anchor)
                         : seek_to_cut(session, move->call.rank);

    cut->last_arrival = succeeded ? read_signature(session) : cut->last_arrival;
    return succeeded;
}

void schedule_move_to_cut(struct session *session, int rank)
{
    if (!session_get_target(session, rank))
        return;
    if (!session->cut || !session->cut->batch_size)
        update_cut(session);
    session->move = (struct move){move_to_cut, .call = {.rank = rank}};
}

/* Returns a new array of the ranks of a batch, which is empty past the last batch. */
static GArray *list_batch(struct session *session, size_t batch_index)
{
    const struct recording *recording = session->recording;
    GArray *calls = g_array_new(false, false, sizeof(struct call_id));

    for (size_t i = 0, other_count = 0; i < recording->rank_count; i++) {
        int rank = recording->ranks[i].number;

        if (rank == session->cut->first_rank ||
            other_count++ / session->cut->batch_size != batch_index)
            continue;
        struct call_id id = get_cut_call(session, rank);

        id.number -= MIN(id.number, SEEK_MARGIN_CALLS);
        g_array_append_val(calls, id);
    }
    return calls;
}

json_t *begin_cut(struct session *session)
{
    json_t *batches = json_array();

    update_cut(session);
    restore_unprepared_ranks(&session->engine, show_progress_bar);
    session->cut->first_rank = replay_get_rank(session->process);
    session->cut->history_length = session->history->len;
    session->cut->batch_size =
        MIN(count_concurrent_replays(session->recording, session->engine.checkpoint_budget),
            MAX_BATCH_SIZE);
    for (;;) {
        g_autoptr(GArray) calls = list_batch(session, json_array_size(batches));
        json_t *ranks = calls->len ? json_array() : NULL;

        if (!ranks)
            return batches;
        for (guint i = 0; i < calls->len; i++)
            json_array_append_new(ranks,
                                  json_integer(g_array_index(calls, struct call_id, i).rank));
        json_array_append_new(batches, ranks);
    }
}

static bool replay_batch(struct session *session, const struct move *move)
{
    g_autoptr(GArray) calls = list_batch(session, move->batch_index);

    return calls->len < 2 || advance_idle_replays(&session->engine, (struct call_id *)calls->data,
                                                  calls->len, session_reset_error(session));
}

void schedule_batch_replay(struct session *session, size_t batch_index)
{
    if (session->cut && session->cut->batch_size)
        session->move = (struct move){replay_batch, .batch_index = batch_index};
}

void discard_cut_history(struct session *session)
{
    if (!session->cut || !session->cut->batch_size)
        return;
    session->cut->batch_size = 0;
    g_array_set_size(session->history, MIN(session->history->len, session->cut->history_length));
}
