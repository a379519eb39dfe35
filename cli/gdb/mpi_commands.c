/* The `mpi` commands. One that moves only schedules the move, so that Ctrl-C can interrupt it. */
#include "cli/gdb/mpi_commands.h"

#include "analysis/partners.h"
#include "cli/gdb/describe.h"
#include "cli/gdb/inspection.h"
#include "cli/gdb/origin_command.h"
#include "replay/call_markers.h"
#include "replay/checkpoints.h"
#include "replay/execution.h"
#include "replay/value.h"

enum { MAX_OPERANDS = 3, DEFAULT_LOG_LINES = 10, MAX_LISTED_PARTNERS = 20 };

struct request {
    unsigned long numbers[MAX_OPERANDS];
    int count;
};

static bool move_to_call(struct session *session, const struct move *move)
{
    return session_seek(session, move->call);
}

static bool move_back(struct session *session, G_GNUC_UNUSED const struct move *move)
{
    guint last = session->history->len - 1;

    return session_restore(session,
                           &g_array_index(session->history, struct saved_position, last)) &&
           g_array_remove_index(session->history, last);
}

void perform_pending_move(struct session *session)
{
    struct move move = session->move;
    struct saved_position previous = session_save_position(session);

    session->move = (struct move){0};
    session_begin_progress(session);
    bool succeeded = move.perform(session, &move);
    struct replay_process *process = session->process;

    /* A search that has failed leaves the replay anywhere. One that was interrupted stays there. */
    if (!succeeded && previous.position && process->rr_pid == previous.rr_pid &&
        !process->is_interrupted && replay_go_to(process, previous.position, NULL))
        session->at_call = previous.is_at_call ? previous.call.number : 0;
    else if (!succeeded && process->position != previous.position)
        session->at_call = 0;
    session_end_progress(session);
    if (succeeded ? move.perform != move_back : process->position != previous.position)
        g_array_append_val(session->history, previous);
    else
        position_unref(previous.position);
}

static bool schedule_move(struct session *session, unsigned long rank, unsigned long number)
{
    if (!session_get_target(session, (int)MIN(rank, INT_MAX)))
        return false;
    uint32_t count = analysis_get_call_count(session_get_analysis(session), (int)rank);
    if (!count)
        return session_set_error(session, "Rank %lu has no MPI calls in its journal.", rank);
    if (number < 1 || number > count)
        return session_set_error(session, "Rank %lu has no call %lu. Its calls are 1 to %u.", rank,
                                 number, count);
    session->move = (struct move){move_to_call, .call = {(int)rank, number}};
    return true;
}

static bool run_where(struct session *session, G_GNUC_UNUSED const struct request *request)
{
    struct call_id id = session_get_call(session);

    if (!id.number) {
        session_print(session, "Rank %d has made no MPI call yet.", id.rank);
        return true;
    }
    g_autofree char *call = describe_call_in_detail(session_get_analysis(session), id);
    session_print(session, "Rank %d is %s %s.", id.rank,
                  session->at_call                      ? "at"
                  : session_is_inside_call(session, id) ? "in"
                                                        : "after",
                  call);
    return true;
}

static bool run_arrived(struct session *session, const struct request *request)
{
    return session->error ||
           (session->is_after_store &&
            !session_is_inside_call(session, session_get_call(session))) ||
           run_where(session, request);
}

static bool run_log(struct session *session, const struct request *request)
{
    struct analysis *analysis = session_get_analysis(session);
    struct call_id current = session_get_call(session);
    long count = analysis_get_call_count(analysis, current.rank);
    long lines = request->count ? (long)MIN(request->numbers[0], INT_MAX) : DEFAULT_LOG_LINES;
    long first = MAX(1, MIN((long)current.number - lines / 2, count - lines + 1));

    if (!count)
        return session_set_error(session, "Rank %d has no MPI calls in its journal.", current.rank);
    for (long number = first; number < first + lines && number <= count; number++) {
        g_autofree char *call =
            describe_call_in_detail(analysis, (struct call_id){current.rank, number});

        session_print(session, "%s %s", number == current.number ? "=>" : "  ", call);
    }
    return true;
}

static unsigned long get_step_count(const struct request *request)
{
    return request->count ? MIN(request->numbers[0], UINT32_MAX) : 1;
}

static bool run_next(struct session *session, const struct request *request)
{
    struct call_id id = session_get_call(session);

    return schedule_move(session, id.rank, id.number + get_step_count(request));
}

static bool run_prev(struct session *session, const struct request *request)
{
    struct call_id id = session_get_call(session);
    unsigned long base = id.number + !session->at_call;

    if (get_step_count(request) >= base)
        return session_set_error(session, "That is before rank %d's first MPI call.", id.rank);
    return schedule_move(session, id.rank, base - get_step_count(request));
}

static bool run_goto(struct session *session, const struct request *request)
{
    return schedule_move(session, replay_get_rank(session->process), request->numbers[0]);
}

static bool run_rank(struct session *session, const struct request *request)
{
    int number = (int)MIN(request->numbers[0], INT_MAX);

    if (request->count > 1)
        return schedule_move(session, number, request->numbers[1]);
    if (!session_get_target(session, number))
        return false;
    session->move = (struct move){move_to_call, .call = {number, 0}};
    return true;
}

static void list_partners(struct session *session, const struct partners *partners)
{
    for (size_t i = 0; i < partners->count && i < MAX_LISTED_PARTNERS; i++) {
        g_autofree char *call = describe_call(session_get_analysis(session), partners->calls[i]);

        session_print(session, "  rank %d, %s", partners->calls[i].rank, call);
    }
    if (partners->count > MAX_LISTED_PARTNERS)
        session_print(session, "  and %zu more", partners->count - MAX_LISTED_PARTNERS);
}

static bool schedule_partner_move(struct session *session, const struct request *request,
                                  enum direction side)
{
    const char *role = side == DIRECTION_RECEIVE ? "sender" : "receiver";
    struct call_id id = session_get_call(session);
    size_t selected = 0, count = 0;

    if (!id.number)
        return session_set_error(session, "Rank %d has made no MPI call yet.", id.rank);
    struct partners partners = find_partner_calls(session_get_analysis(session), id, side);
    g_autofree struct call_id *calls = partners.calls;
    g_autofree char *call = describe_call(session_get_analysis(session), id);
    if (!partners.communicates)
        return session_set_error(session,
                                 "Rank %d %s nothing in %s. 'mpi log' shows the calls nearby.",
                                 id.rank, side == DIRECTION_RECEIVE ? "receives" : "sends", call);
    if (!partners.count)
        return session_set_error(session, "The recording has no %s for %s.", role, call);
    for (size_t i = 0; i < partners.count; i++) {
        if (!request->count || request->numbers[0] == (unsigned long)calls[i].rank) {
            selected = i;
            count++;
        }
    }
    if (count == 1 && !partners.ambiguous)
        return schedule_move(session, calls[selected].rank, calls[selected].number);
    session_print(session, "The %s%ss for %s:", partners.ambiguous ? "possible " : "", role, call);
    list_partners(session, &partners);
    if (partners.ambiguous)
        return session_set_error(session, "The pairing is ambiguous: MPI leaves the order open. "
                                          "'mpi rank R N' goes to call N of rank R.");
    return session_set_error(session, "Choose one with 'mpi %s R', or with 'mpi rank R N'.", role);
}

static bool run_sender(struct session *session, const struct request *request)
{
    return schedule_partner_move(session, request, DIRECTION_RECEIVE);
}

static bool run_receiver(struct session *session, const struct request *request)
{
    return schedule_partner_move(session, request, DIRECTION_SEND);
}

static bool run_back(struct session *session, G_GNUC_UNUSED const struct request *request)
{
    if (!session->history->len)
        return session_set_error(session, "No mpi command has moved away from anywhere.");
    session->move = (struct move){.perform = move_back};
    return true;
}

static bool run_origin(struct session *session, const struct request *request)
{
    struct memory_range range = {request->numbers[0], request->numbers[1]};
    struct replay_process *process = session->process;
    uint8_t value[MAX_WATCH_SIZE];

    if (!range.size || range.size > MAX_WATCH_SIZE)
        return session_set_error(
            session,
            "That is %zu bytes, and a watchpoint covers 1 to %d. Name one element "
            "or member.",
            range.size, MAX_WATCH_SIZE);
    if (!replay_is_alive(process) || !replay_read_memory(process, range.address, value, range.size))
        return session_set_error(session, "There is no memory at %#lx.", range.address);
    session->move = (struct move){
        move_to_origin, .range = range,
        .call.rank = request->count > 2 ? (int)MIN(request->numbers[2], INT_MAX) : PEER_NONE};
    return true;
}

static bool run_thread(struct session *session, const struct request *request)
{
    session->selected_tid = (int)request->numbers[0];
    return true;
}

static bool run_no_breakpoints(struct session *session, G_GNUC_UNUSED const struct request *request)
{
    return session->has_no_breakpoints = true;
}

static bool run_checkpoint(struct session *session, G_GNUC_UNUSED const struct request *request)
{
    struct replay_process *process = session->process;

    if (!replay_is_alive(process))
        return session_set_error(session, "The program is not being run.");
    struct bookmark bookmark = {++session->bookmark_count, session_save_position(session)};

    g_array_append_val(session->bookmarks, bookmark);
    if (process->control && !replay_is_at_end(process))
        checkpoint_create(process);
    session_print(session, "Checkpoint %lu, in rank %d.", bookmark.number,
                  bookmark.saved.call.rank);
    return true;
}

#define get_bookmark(session, index) (&g_array_index((session)->bookmarks, struct bookmark, index))

static bool run_checkpoints(struct session *session, G_GNUC_UNUSED const struct request *request)
{
    for (guint i = 0; i < session->bookmarks->len; i++) {
        const struct bookmark *bookmark = get_bookmark(session, i);

        session_print(session, "Checkpoint %lu: rank %d, %s MPI call %u.", bookmark->number,
                      bookmark->saved.call.rank,
                      bookmark->saved.is_at_call || !bookmark->saved.call.number
                          ? "before"
                          : "after the start of",
                      MAX(bookmark->saved.call.number, 1));
    }
    if (!session->bookmarks->len)
        session_print(session, "No checkpoints.");
    return true;
}

static const struct bookmark *find_bookmark(struct session *session, unsigned long number)
{
    for (guint i = 0; i < session->bookmarks->len; i++)
        if (get_bookmark(session, i)->number == number)
            return get_bookmark(session, i);
    session_set_error(session, "There is no checkpoint %lu. 'info checkpoints' lists them.",
                      number);
    return NULL;
}

static bool move_to_saved(struct session *session, const struct move *move)
{
    return session_restore(session, move->saved);
}

static bool run_restart(struct session *session, const struct request *request)
{
    const struct bookmark *bookmark = find_bookmark(session, request->numbers[0]);

    if (bookmark)
        session->move = (struct move){move_to_saved, .saved = &bookmark->saved};
    return bookmark;
}

static bool run_delete_checkpoint(struct session *session, const struct request *request)
{
    const struct bookmark *bookmark = find_bookmark(session, request->numbers[0]);

    return bookmark &&
           g_array_remove_index(session->bookmarks, bookmark - get_bookmark(session, 0));
}

static const struct command {
    const char *name, *operands;
    int min_count, max_count;
    bool (*execute)(struct session *session, const struct request *request);
} commands[] = {
    {"where", "", 0, 0, run_where},
    {"log", " [LINES]", 0, 1, run_log},
    {"next", " [COUNT]", 0, 1, run_next},
    {"prev", " [COUNT]", 0, 1, run_prev},
    {"goto", " CALL", 1, 1, run_goto},
    {"rank", " RANK [CALL|now]", 1, 2, run_rank},
    {"sender", " [RANK]", 0, 1, run_sender},
    {"receiver", " [RANK]", 0, 1, run_receiver},
    {"back", "", 0, 0, run_back},
    /* Used only by rrmpi_gdb.py. */
    {"origin", " ADDRESS SIZE [RANK]", 2, 3, run_origin},
    {"arrived", "", 0, 0, run_arrived},
    {"thread", " TID", 1, 1, run_thread},
    {"no-breakpoints", "", 0, 0, run_no_breakpoints},
    {"checkpoint", "", 0, 0, run_checkpoint},
    {"checkpoints", "", 0, 0, run_checkpoints},
    {"restart", " CHECKPOINT", 1, 1, run_restart},
    {"delete-checkpoint", " CHECKPOINT", 1, 1, run_delete_checkpoint},
};

static bool run_command(struct session *session, char *text)
{
    const char *name = strtok_r(text, " \t", &text);
    const struct command *command = commands;
    struct request request = {0};
    bool is_valid = true;

    while (command < commands + G_N_ELEMENTS(commands) &&
           strcasecmp(command->name, name ? name : "") != 0)
        command++;
    if (command == commands + G_N_ELEMENTS(commands))
        return session_set_error(session, "There is no such mpi command. 'help mpi' lists them.");
    for (char *token, *end; is_valid && (token = strtok_r(NULL, " \t", &text));) {
        errno = 0;
        unsigned long number = strtoul(token, &end, 10);
        is_valid = request.count < command->max_count && !*end && *token != '-' && !errno;
        if (is_valid)
            request.numbers[request.count++] = number;
    }
    if (!is_valid || request.count < command->min_count)
        return session_set_error(session, "Usage: mpi %s%s%s", command->name, command->operands,
                                 command->max_count ? ", with whole numbers from 0 up" : "");
    return command->execute(session, &request);
}

static uint64_t get_return_address(struct session *session)
{
    struct call_id id =
        replay_is_alive(session->process) ? session_get_call(session) : (struct call_id){0};

    if (!session_is_inside_call(session, id))
        return 0;
    struct analysis *analysis = session_get_analysis(session);
    return analysis_get_stack(analysis, id.rank, analysis_get_call(analysis, id).site)
        .frames[0]
        .address;
}

char *handle_monitor_request(struct session *session, char *request)
{
    session->move = (struct move){0}; /* gdb may have failed to resume */
    json_t *result = *request == '{' ? handle_inspection_request(session, request) : NULL;

    if (*request != '{')
        run_command(session, request);
    const char *resume = replay_is_alive(session->process) ? "continue" : "run";
    json_auto_t *reply = json_pack("{so so si ss? sI sb}", "lines", session->lines, "error",
                                   json_from_bytes(session->error ? session->error->message : NULL),
                                   "rank", replay_get_rank(session->process), "resume",
                                   session->move.perform ? resume : NULL, "frame",
                                   (json_int_t)(*request == '{' ? 0 : get_return_address(session)),
                                   "stored", session->is_after_store);

    json_object_update_new(
        reply, json_pack("{so so so}", "sources", json_from_bytes(session->recording->sources),
                         "libraries", json_from_bytes(session->binaries.link_directory), "root",
                         json_from_bytes(session->binaries.sysroot)));
    json_object_set_new(reply, "printed", json_boolean(session->is_at_output));
    session->is_at_output = false;
    json_object_set_new(reply, "result", result ?: json_null());
    session->lines = json_array();
    session->is_after_store = false;
    g_clear_error(&session->error);
    return json_dumps(reply, JSON_ENSURE_ASCII);
}
