/* Moves a session between ranks and calls. The replays of visited ranks keep running. */
#include "cli/gdb/session.h"

#include <unistd.h>

#include "cli/cli.h"
#include "cli/format/progress_bar.h"
#include "recording/journal_progress.h"
#include "replay/call_markers.h"
#include "replay/checkpoints.h"
#include "replay/execution.h"
#include "replay/seek.h"

enum { MAX_QUICK_JOURNAL_SIZE = 64 << 20 };
#define PROGRESS_DELAY_SECONDS 0.5

static void warn_if_unsafe(const struct replay_target *target)
{
    for (char **report = target->rank->metadata.unsafe_reports; *report; report++)
        print_message("this replay may go wrong: %s", *report);
}

static void write_output(int fd, const char *text, size_t size)
{
    FILE *stream = fd == STDERR_FILENO ? stderr : stdout;

    fwrite(text, 1, size, stream);
    fflush(stream);
}

static enum interrupt read_gdb_interrupt(struct replay_engine *engine)
{
    struct session *session = engine->context;

    if (!rsp_receive(&session->gdb))
        return INTERRUPT_TERMINATE;
    return rsp_parse_input(&session->gdb) == RSP_INTERRUPT ? INTERRUPT_STOP : INTERRUPT_NONE;
}

static void show_progress(struct replay_engine *engine, int rank, uint32_t call)
{
    const struct session *session = engine->context;

    if (!session->progress_start || get_monotonic_seconds() < session->progress_start)
        return;
    if (call)
        show_progress_line("Replaying rank %d, at MPI call %u. Ctrl-C stops.", rank, call);
    else
        show_progress_line("Replaying rank %d. Ctrl-C stops.", rank);
}

void session_begin_progress(struct session *session)
{
    session->progress_start = get_monotonic_seconds() + PROGRESS_DELAY_SECONDS;
}

void session_end_progress(struct session *session)
{
    if (get_monotonic_seconds() >= session->progress_start)
        clear_progress();
    session->progress_start = 0;
}

static void clear_saved_position(void *saved)
{
    position_unref(((struct saved_position *)saved)->position);
}

static void clear_bookmark(void *bookmark)
{
    clear_saved_position(&((struct bookmark *)bookmark)->saved);
}

void session_open(struct session *session, struct recording *recording)
{
    *session = (struct session){
        .recording = recording,
        .engine = {recording, find_rr_or_die(), NULL, warn_if_unsafe, write_output,
                   read_gdb_interrupt, .interrupt_fd = -1, .context = session,
                   .on_progress = show_progress},
        .history = g_array_new(false, false, sizeof(struct saved_position)),
        .bookmarks = g_array_new(false, false, sizeof(struct bookmark)),
        .lines = json_array(),
    };
    g_array_set_clear_func(session->history, clear_saved_position);
    g_array_set_clear_func(session->bookmarks, clear_bookmark);
    get_checkpoint_budget(&session->engine.checkpoint_budget, &session->error);
    die_on_error(session->error);
}

void session_close(struct session *session)
{
    replay_free_all(&session->engine);
    binaries_remove_links(&session->binaries);
}

/* Opened on demand: plain debugging needs no journal, and a large one takes seconds to read. */
struct analysis *session_get_analysis(struct session *session)
{
    if (!session->analysis)
        session->analysis = open_analysis_or_die(session->recording);
    return session->analysis;
}

uint32_t session_get_final_call(struct session *session)
{
    const struct recording *recording = session->recording;
    struct journal_progress progress;

    if (!session->engine.checkpoint_budget)
        return 0;
    for (int i = 0; !session->analysis && session->journal_size < MAX_QUICK_JOURNAL_SIZE; i++) {
        session->journal_size += journal_progress_read(recording->ranks[i].trace, &progress)
                                     ? progress.word_count * sizeof(uint64_t)
                                     : MAX_QUICK_JOURNAL_SIZE;
        if (i + 1 == (int)recording->rank_count && session->journal_size < MAX_QUICK_JOURNAL_SIZE)
            session_get_analysis(session);
    }
    return session->analysis
               ? analysis_get_call_count(session->analysis, replay_get_rank(session->process))
               : 0;
}

void session_add_line(struct session *session, char *line)
{
    json_array_append_new(session->lines, json_from_bytes(line));
    g_free(line);
}

GError **session_reset_error(struct session *session)
{
    g_clear_error(&session->error);
    return &session->error;
}

void session_set_process(struct session *session, struct replay_process *process, uint32_t at_call)
{
    if (process != session->process) {
        replay_release(session->process);
        session->is_process_new = true;
    }
    session->process = process;
    session->at_call = at_call;
    process->survives_interrupt = true;
    binaries_select_rank(&session->binaries, process->target->rank);
}

/* Adopts `process` if the move succeeded, or if it is the current one. Returns that success. */
static bool finish_move(struct session *session, struct replay_process *process, uint32_t at_call)
{
    if (process && (!session->error || process == session->process))
        session_set_process(session, process, session->error ? 0 : at_call);
    else
        replay_release(process);
    return !session->error;
}

static struct replay_process *acquire_rank(struct session *session, int rank)
{
    struct replay_process *process = session->process;
    GError **error = session_reset_error(session);

    if (!process || replay_get_rank(process) != rank || process->is_broken)
        process = replay_acquire(&session->engine, rank, error);
    if (process)
        process->survives_interrupt = true;
    return process;
}

bool session_seek(struct session *session, struct call_id id)
{
    struct replay_process *process = acquire_rank(session, id.rank);

    if (process)
        seek_call(process, id.number ? session_get_analysis(session) : NULL, id.number,
                  &session->error);
    return finish_move(session, process, id.number);
}

struct call_id session_get_call(struct session *session)
{
    struct call_id id = {replay_get_rank(session->process), session->at_call};

    if (!replay_is_alive(session->process))
        id.number = analysis_get_call_count(session_get_analysis(session), id.rank);
    else if (!id.number)
        id.number = read_last_call(session->process);
    return id;
}

bool session_is_inside_call(struct session *session, struct call_id id)
{
    struct replay_process *process = session->process;

    return id.number && replay_is_alive(process) && markers_locate(process) &&
           is_marker_reached(process, get_begin_marker(process, id.number)) &&
           !is_marker_reached(process, get_return_marker(process, id.number));
}

struct saved_position session_save_position(struct session *session)
{
    struct replay_process *process = session->process;

    return (struct saved_position){replay_save_position(process), process->rr_pid,
                                   session_get_call(session), session->at_call};
}

bool session_restore(struct session *session, const struct saved_position *saved)
{
    struct replay_process *process = acquire_rank(session, saved->call.rank);

    if (!process)
        return false;
    /* Only rr's own checkpoints belong to one process. */
    if (saved->position && (process->control || process->rr_pid == saved->rr_pid)) {
        replay_go_to(process, saved->position, &session->error);
        return finish_move(session, process, saved->is_at_call ? saved->call.number : 0);
    }
    if (process != session->process)
        replay_release(process);
    if (!saved->is_at_call)
        session_print(session, "That exact position cannot be found again. This is the last "
                               "MPI call before it.");
    return session_seek(session, saved->call);
}
