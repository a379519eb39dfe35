/*
 * Translates gdb's execution requests into calls to the engine, and forwards other packets to rr.
 * gdb sees the whole job as one process: a change of replay is reported as an exec, so that gdb
 * reloads the program, libraries and threads, and front ends keep their session.
 */
#include "cli/gdb/server.h"

#include <signal.h>
#include <unistd.h>

#include "cli/gdb/diversion.h"
#include "cli/gdb/inspection.h"
#include "cli/gdb/library_list.h"
#include "cli/gdb/listener.h"
#include "cli/gdb/mpi_commands.h"
#include "cli/gdb/preview.h"
#include "replay/reverse.h"

struct server {
    struct session *session;
    struct rsp_connection *gdb;
    int pid;                       /* the one that gdb knows: the first rank's */
    bool is_stop_pending;          /* after an exec, gdb resumes without asking the user */
    struct resume_request request; /* holds gdb's passed signals */
    breakpoint_set *breakpoints;   /* those that gdb has inserted */
    bool has_xml_support;          /* gdb can parse rr's description of the registers */
    int register_tid;              /* the thread whose registers gdb reads */
    struct diversion diversion;
    struct preview preview;
    char *library_list; /* the one that gdb is reading, or NULL */
};

static bool has_any_prefix(const char *text, const char *const *prefixes)
{
    while (*prefixes && !g_str_has_prefix(text, *prefixes))
        prefixes++;
    return *prefixes;
}
#define HAS_PREFIX(text, ...) has_any_prefix(text, (const char *const[]){__VA_ARGS__, NULL})

/* Thread IDs have the form pPID.TID. */
static GString *replace_pid(const char *packet, int old_pid, int new_pid)
{
    g_autofree char *old = g_strdup_printf("p%x.", old_pid),
                    *new = g_strdup_printf("p%x.", new_pid);
    GString *result = g_string_new(packet);

    g_string_replace(result, old, new, 0);
    return result;
}

static void print_to_console(struct server *server, const char *text)
{
    g_autofree char *hex = hex_encode(text), *packet = g_strconcat("O", hex, NULL);

    rsp_send_text(server->gdb, packet);
}

/* Replies that the current thread has stopped. `reason` is one field, or NULL. */
static void send_stop_reply(struct server *server, int signal, const char *reason)
{
    g_autofree char *reply = g_strdup_printf("T%02xthread:p%x.%x;%s%s", signal, server->pid,
                                             server->session->process->stop.thread.tid,
                                             reason ? reason : "", reason ? ";" : "");

    server->register_tid = server->session->process->stop.thread.tid;
    rsp_send_text(server->gdb, replay_is_alive(server->session->process) ? reply : "E01");
}

/* rr ends every replay with SIGKILL and exit code 0, regardless of the recorded exit status. */
static void report_stop(struct server *server)
{
    const struct replay_process *process = server->session->process;
    const struct stop_event *stop = &process->stop;
    const struct rank *rank = process->target->rank;
    g_autofree char *exit_status = rank_describe_exit(rank), *note = NULL;
    char reply[32] = "", reason[32];

    if (process->is_broken) {
        note = g_strdup_printf("rr has failed. 'run' starts rank %d again.\n", rank->number);
        sprintf(reply, "X%02x", SIGKILL);
    } else if (stop->kind == STOP_EXITED && rank->metadata.signal) {
        sprintf(reply, "X%02x", rsp_encode_signal(rank->metadata.signal));
    } else if (stop->kind == STOP_EXITED) {
        sprintf(reply, "W%02x", MAX(rank->metadata.exit_code, 0));
    } else if (replay_is_at_end(process)) {
        note = g_strdup_printf(
            "\nThe recording of rank %d ends here (%s). rr shows that as SIGKILL.\n", rank->number,
            exit_status);
    }
    if (note)
        print_to_console(server, note);
    sprintf(reason, "watch:%lx", stop->watched_address);
    if (*reply)
        rsp_send_text(server->gdb, reply);
    else
        send_stop_reply(server, stop->signal,
                        stop->kind == STOP_WATCHPOINT ? reason : rsp_stop_reasons[stop->kind]);
}

/* Reports a stop that gdb did not cause, with an optional `exec_reason`. */
static void report_position(struct server *server, const char *exec_reason)
{
    if (!replay_is_alive(server->session->process)) {
        report_stop(server);
        return;
    }
    replay_select_stopped_thread(server->session->process); /* gdb assumes this */
    send_stop_reply(server, exec_reason ? SIGTRAP : 0, exec_reason);
}

/* The lines of /proc/PID/maps for executable mappings. */
static GString *read_code_mappings(struct replay_process *process)
{
    g_autofree char *maps = replay_is_alive(process) ? replay_read_maps(process) : NULL;
    GString *mappings = g_string_new(NULL);

    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, " r-xp "))
            g_string_append(mappings, line);
    return mappings;
}

static char *get_program_path(struct session *session)
{
    g_autofree char *path = replay_read_executable_path(session->process);

    return binaries_get_program_path(&session->binaries, path);
}

/* Replies to the qXfer `packet`, which ends with ":OFFSET,LENGTH". `text` is NULL for an error. */
static void send_bytes(struct server *server, const char *packet, const char *text, size_t size)
{
    char *comma;
    size_t offset = strtoul(strrchr(packet, ':') + 1, &comma, 16);
    size_t end = MIN(size, offset + strtoul(comma + (*comma == ','), NULL, 16));
    g_autoptr(GString) reply = g_string_new(!text ? "E01" : end < size ? "m" : "l");

    for (size_t i = offset; text && i < end; i++) {
        if (text[i] && strchr("#$}*", text[i]))
            g_string_append_printf(reply, "}%c", text[i] ^ 0x20);
        else
            g_string_append_c(reply, text[i]);
    }
    rsp_send(server->gdb, reply->str, reply->len);
}

#define send_object(server, packet, text)                                                          \
    send_bytes(server, packet, text, (text) ? strlen(text) : 0)

static void handle_siginfo(struct server *server, const char *packet)
{
    diversion_begin(&server->diversion, server->session->process, server->register_tid);
    send_bytes(server, packet, server->diversion.siginfo->str, server->diversion.siginfo->len);
}

static void handle_exec_file(struct server *server, const char *packet)
{
    g_autofree char *path = get_program_path(server->session);

    send_object(server, packet, path);
}

/* After an error, gdb reads the loader's list itself. */
static void handle_library_list(struct server *server, const char *packet)
{
    struct session *session = server->session;

    /* gdb reads it in parts. */
    if (g_str_has_prefix(strrchr(packet, ':'), ":0,")) {
        g_free(server->library_list);
        server->library_list =
            format_library_list(session->process, session->binaries.has_ambiguous_names);
    }
    send_object(server, packet, server->library_list);
}

static void handle_move(struct server *server)
{
    struct session *session = server->session;
    g_autofree char *reason = NULL;

    diversion_end(&server->diversion, session->process);
    g_autoptr(GString) before = read_code_mappings(session->process);
    session->is_process_new = false;
    perform_pending_move(session);
    g_autoptr(GString) after = read_code_mappings(session->process);
    server->is_stop_pending = replay_is_alive(session->process) &&
                              (session->is_process_new || !g_string_equal(before, after));
    if (server->is_stop_pending) {
        g_autofree char *path = get_program_path(session), *hex = hex_encode(path);

        reason = g_strconcat("exec:", hex, NULL);
        g_array_set_size(server->breakpoints, 0); /* gdb reinserts them after an exec */
    }
    replay_set_breakpoints(session->process, server->breakpoints, NULL);
    report_position(server, reason);
}

/* Parses the first action of `packet`. rr continues all other threads in any case. */
static void parse_resume_request(struct server *server, const char *packet)
{
    struct resume_request *request = &server->request;
    const char *action = packet + (*packet == 'v' ? strlen("vCont;") : *packet == 'b');
    const char *thread = action + strcspn(action, ":;");

    request->action = *packet == 'b' ? RESUME_REVERSE_CONTINUE : RESUME_CONTINUE;
    request->action += g_ascii_tolower(*action) == 's';
    request->signal = g_ascii_isupper(*action) ? (int)strtol(action + 1, NULL, 16) : 0;
    request->thread = rsp_parse_thread(*thread == ':' ? thread + 1 : "");
    if (*packet == 'b')
        request->thread.tid =
            request->action == RESUME_REVERSE_STEP ? server->session->selected_tid : 0;
    request->thread.pid = server->session->process->pid;
}

/*
 * gdb's only breakpoint may be its own, in the loader. Each hit makes it read a library's symbols,
 * which takes longer than most replays. Returns whether it must be told of libraries instead.
 */
static bool run_forwards(struct server *server, GError **error)
{
    struct session *session = server->session;
    struct replay_process *process = session->process;
    bool skips_loader = session->has_no_breakpoints && server->breakpoints->len == 1;
    g_autoptr(breakpoint_set) empty_set = breakpoint_set_new();

    process->forwards_output = true;
    process->goal_call =
        server->request.action == RESUME_CONTINUE ? session_get_final_call(session) : 0;
    replay_run(process, skips_loader ? empty_set : server->breakpoints, &server->request, error);
    process->forwards_output = false;
    return skips_loader && replay_is_alive(process);
}

/* Restoring a checkpoint is the main cost, so a step is answered from a snapshot if possible. */
static void run_backwards(struct server *server, GError **error)
{
    struct replay_process *process = server->session->process;
    const struct resume_request *request = &server->request;
    int tid = request->thread.tid > 0 ? request->thread.tid : process->stop.thread.tid;

    if (request->action == RESUME_REVERSE_CONTINUE) {
        g_autoptr(replay_position) start = preview_take_position(&server->preview);

        replay_reverse(process, start, server->breakpoints, request, error);
        return;
    }
    if (!preview_step_back(&server->preview, process, server->breakpoints, tid)) {
        struct position *current =
            server->preview.position ? server->preview.position : process->position;

        if (current && current->kind == POSITION_HIT && current->stop.thread.tid == tid &&
            !breakpoint_set_has_watchpoint(server->breakpoints)) {
            G_GNUC_UNUSED g_autoptr(replay_position) reference =
                preview_take_position(&server->preview);

            if (!replay_prepare_step_back(process, current, error)) {
                process->stop = (struct stop_event){.thread = process->position->stop.thread};
                return;
            }
        }
        preview_end(&server->preview, process);
        if (!preview_step_back(&server->preview, process, server->breakpoints, tid)) {
            replay_reverse(process, NULL, server->breakpoints, request, error);
            return;
        }
        replay_set_breakpoints(process, server->breakpoints, NULL);
    }
    process->stop = (struct stop_event){STOP_SIGNAL, SIGTRAP, {process->pid, tid}, 0};
}

/* Replaces the session's process, which could not find the kill that ends its recording. */
static void stop_before_final_kill(struct server *server)
{
    struct session *session = server->session;
    struct replay_process *process = replay_start_before_final_kill(session->process, NULL);

    if (!process)
        return;
    session_set_process(session, process, 0);
    replay_set_breakpoints(process, server->breakpoints, NULL);
    session->has_unreported_stop = true;
    print_to_console(
        server,
        "The rank was killed after this, at a position that cannot be identified. The replay has "
        "stopped at the thread's previous event.\n");
}

static void resume_replay(struct server *server)
{
    struct session *session = server->session;
    struct replay_process *process = session->process;
    g_autoptr(GError) error = NULL;

    session->at_call = 0;
    if (server->request.action >= RESUME_REVERSE_CONTINUE) {
        session_begin_progress(session);
        run_backwards(server, &error);
        session_end_progress(session);
    } else {
        session->has_unreported_stop = run_forwards(server, &error);
    }
    if (process->is_broken && process->has_missed_final_kill && process->control) {
        stop_before_final_kill(server);
        process = session->process;
    } else if (error && !process->is_interrupted && replay_is_alive(process)) {
        g_autofree char *line = g_strconcat(error->message, "\n", NULL);

        print_to_console(server, line);
        process->stop = (struct stop_event){.thread = process->stop.thread};
    }
    if (replay_is_alive(process))
        replay_select_stopped_thread(process);
    if (session->has_unreported_stop)
        send_stop_reply(server, SIGTRAP, "library:");
    else
        report_stop(server);
}

static void resume_function_call(struct server *server)
{
    struct replay_process *process = server->session->process;
    struct stop_event replay_stop = process->stop;
    const char *problem = diversion_resume(&server->diversion, process, &server->request);

    if (problem)
        print_to_console(server, problem);
    report_stop(server);
    process->stop = replay_stop;
}

static void handle_resume(struct server *server, const char *packet)
{
    struct session *session = server->session;

    parse_resume_request(server, packet);
    if (session->has_unreported_stop && !session->process->is_broken) {
        session->has_unreported_stop = false;
        replay_select_stopped_thread(session->process);
        report_stop(server);
    } else if (server->is_stop_pending) {
        server->is_stop_pending = false;
        report_position(server, NULL);
    } else if (session->move.perform) {
        handle_move(server);
    } else if (diversion_is_calling(&server->diversion, session->process)) {
        resume_function_call(server);
    } else {
        diversion_end(&server->diversion, session->process);
        resume_replay(server);
    }
    session->selected_tid = 0;
    session->has_no_breakpoints = false;
}

/* `packet` is "vRun;PROGRAM[;ARGUMENT]", in hexadecimal. */
static void handle_restart(struct server *server, const char *packet)
{
    struct session *session = server->session;
    struct replay_process *process = session->process;
    const char *separator = strchr(packet + strlen("vRun;"), ';');
    g_autoptr(GString) argument = hex_decode(separator ? separator + 1 : "");

    diversion_end(&server->diversion, process);
    g_array_set_size(server->breakpoints, 0);
    session->at_call = 0;
    if (process->target->summary.has_ticks && argument->len && !process->is_broken &&
        !session->move.perform) {
        replay_restart_at(process, argument->str);
    } else if (!session_seek(session, (struct call_id){replay_get_rank(process), 0})) {
        rsp_send_text(server->gdb, "E01");
        return;
    }
    send_stop_reply(server, session->process->stop.signal, NULL);
}

/* `packet` is "zTYPE,ADDRESS,SIZE" to remove, or the same with "Z" and conditions to insert. */
static void handle_breakpoint(struct server *server, const char *packet)
{
    struct replay_process *process = server->session->process;
    char *rest;
    struct breakpoint breakpoint = {.type = strtoul(packet + 1, &rest, 16)};

    breakpoint.range.address = strtoull(rest + (*rest == ','), &rest, 16);
    breakpoint.range.size = strtoul(rest + (*rest == ','), &rest, 16);
    breakpoint.conditions = *rest ? g_quark_from_string(rest) : 0;
    apply_compiled_condition(server->session, &breakpoint);
    bool succeeded = *packet != 'Z' || (replay_insert_breakpoint(process, &breakpoint) &&
                                        breakpoint_set_add(server->breakpoints, breakpoint));

    if (*packet != 'Z') {
        breakpoint_set_remove(server->breakpoints, &breakpoint);
        /* It is not inserted if the replay has gone back to before its library was loaded. */
        if (breakpoint_set_find(process->breakpoints, &breakpoint))
            replay_remove_breakpoint(process, &breakpoint);
    }
    rsp_send_text(server->gdb, succeeded ? "OK" : "E01");
}

static void handle_pass_signals(struct server *server, const char *list)
{
    g_auto(GStrv) numbers = g_strsplit(list, ";", -1);

    server->request = (struct resume_request){0};
    for (char **number = numbers; *number && **number; number++) {
        unsigned long signal = strtoul(*number, NULL, 16);

        if (signal < SIGNAL_NUMBER_LIMIT)
            server->request.passed_signals[signal / 8] |= 1 << signal % 8;
    }
    rsp_send_text(server->gdb, "OK");
}

static void handle_monitor(struct server *server, const char *hex)
{
    g_autoptr(GString) request = hex_decode(hex);

    if (!diversion_is_calling(&server->diversion, server->session->process) ||
        g_str_has_prefix(request->str, "checkpoint"))
        diversion_end(&server->diversion, server->session->process);
    g_autofree char *reply = handle_monitor_request(server->session, request->str);
    g_autofree char *encoded = hex_encode(reply);

    rsp_send_text(server->gdb, encoded);
}

static void handle_feature_query(struct server *server, const char *packet)
{
    struct replay_process *process = server->session->process;
    g_autoptr(GString) features = g_string_new(
        replay_forward_packet(process, RSP_FEATURE_QUERY, strlen(RSP_FEATURE_QUERY))->str);

    server->has_xml_support = strstr(packet, "xmlRegisters=");
    if (!replay_can_reverse(process))
        g_string_replace(features, ";ReverseContinue+;ReverseStep+", "", 0);
    g_string_append(features, ";qXfer:libraries-svr4:read+");
    rsp_send_text(server->gdb, features->str);
}

static void forward_thread_packet(struct server *server, const char *packet)
{
    struct replay_process *process = server->session->process;
    g_autoptr(GString) request = replace_pid(packet, server->pid, process->pid);
    g_autoptr(GString) reply = replace_pid(
        replay_forward_packet(process, request->str, request->len)->str, process->pid, server->pid);

    if (HAS_PREFIX(packet, "Hg") && rsp_parse_thread(packet + strlen("Hg")).tid > 0)
        server->register_tid = rsp_parse_thread(packet + strlen("Hg")).tid;
    else if (HAS_PREFIX(packet, "Hc") && rsp_parse_thread(packet + strlen("Hc")).tid > 0 &&
             !server->session->selected_tid)
        server->session->selected_tid = rsp_parse_thread(packet + strlen("Hc")).tid;
    rsp_send_text(server->gdb, reply->str);
}

/* A gdb that was built without Expat, as conda-forge's is, rejects the registers after gs_base. */
static void send_reply(struct server *server, const char *packet, const char *reply, size_t size)
{
    enum { DEFAULT_REGISTERS_SIZE = 560 };

    if (!server->has_xml_support && strcmp(packet, "g") == 0)
        size = MIN(size, (size_t)2 * DEFAULT_REGISTERS_SIZE);
    rsp_send(server->gdb, reply, size);
}

static void forward_packet(struct server *server, GString *packet)
{
    struct replay_process *process = server->session->process;

    if (HAS_PREFIX(packet->str, "qRRCmd:back", "qRRCmd:forward")) {
        server->session->at_call = 0;
    } else if (HAS_PREFIX(packet->str, "vFile:setfs:")) {
        g_string_assign(packet, "vFile:setfs:0");
    } else if (HAS_PREFIX(packet->str, "vFile:open:2f70726f632f")) { /* "/proc/" */
        g_autofree char *old = g_strdup_printf("/%d/", server->pid), *old_hex = hex_encode(old);
        g_autofree char *new = g_strdup_printf("/%d/", process->pid), *new_hex = hex_encode(new);

        g_string_replace(packet, old_hex, new_hex, 0);
    }
    const GString *reply = replay_forward_packet(process, packet->str, packet->len);
    send_reply(server, packet->str, reply->str, reply->len);
}

/* rr aborts on a file name that is not ASCII. */
static bool is_ascii_name(const char *hex)
{
    g_autoptr(GString) name = hex_decode(hex);

    return g_str_is_ascii(name->str);
}

/* Returns false when gdb detaches or kills the target. */
static bool handle_packet(struct server *server, const char *packet)
{
    if (HAS_PREFIX(packet, "D", "k", "vKill", "QStartNoAckMode")) {
        rsp_send_text(server->gdb, "OK");
        server->gdb->sends_acks &= *packet != 'Q';
        return !HAS_PREFIX(packet, "D", "k");
    }
    g_autofree char *reply =
        preview_answer(&server->preview, server->session->process, packet, server->register_tid);

    if (reply)
        send_reply(server, packet, reply, strlen(reply));
    else if (HAS_PREFIX(packet, "qSupported"))
        handle_feature_query(server, packet);
    else if (HAS_PREFIX(packet, "qRcmd,"))
        handle_monitor(server, packet + strlen("qRcmd,"));
    else if (HAS_PREFIX(packet, "qXfer:siginfo:read:"))
        handle_siginfo(server, packet);
    else if (HAS_PREFIX(packet, "qXfer:exec-file:read:"))
        handle_exec_file(server, packet);
    else if (HAS_PREFIX(packet, "qXfer:libraries-svr4:read:"))
        handle_library_list(server, packet);
    else if (HAS_PREFIX(packet, "vFile:open:") && !is_ascii_name(packet + strlen("vFile:open:")))
        rsp_send_text(server->gdb, "F-1,2"); /* ENOENT */
    else if (HAS_PREFIX(packet, "vRun;"))
        handle_restart(server, packet);
    else if (HAS_PREFIX(packet, "Z", "z"))
        handle_breakpoint(server, packet);
    else if (HAS_PREFIX(packet, "QPassSignals:"))
        handle_pass_signals(server, packet + strlen("QPassSignals:"));
    else if (HAS_PREFIX(packet, "vCont;", "c", "C", "s", "S", "bc", "bs"))
        handle_resume(server, packet);
    else if (HAS_PREFIX(packet, "?"))
        report_position(server, NULL); /* gdb would report an engine breakpoint as a signal */
    else if (HAS_PREFIX(packet, "H", "T", "qC", "qfThread", "qsThread", "qThread", "qGetTLSAddr"))
        forward_thread_packet(server, packet);
    else
        forward_packet(server, server->gdb->packet);
    return true;
}

void serve_gdb(struct session *session, int listener)
{
    g_autoptr(breakpoint_set) breakpoints = breakpoint_set_new();
    struct server server = {session, &session->gdb, .pid = session->process->pid,
                            .breakpoints = breakpoints};

    session->engine.interrupt_fd = accept_same_user(listener);
    close(listener);
    session->gdb = rsp_open(session->engine.interrupt_fd);
    session->gdb.sends_acks = true;
    replay_set_breakpoints(session->process, breakpoints, NULL);
    for (bool is_connected = true; is_connected;) {
        enum rsp_input input = rsp_parse_input(server.gdb);

        if (input == RSP_PACKET)
            is_connected = handle_packet(&server, server.gdb->packet->str);
        else if (input == RSP_INCOMPLETE)
            is_connected = rsp_receive(server.gdb);
    }
    g_free(server.library_list);
    rsp_close(server.gdb);
}
