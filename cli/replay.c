/* rrmpi replay: replays one rank under gdb, for another debugger, or with no debugger. */
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/gdb/client.h"
#include "cli/gdb/listener.h"
#include "cli/gdb/server.h"
#include "replay/output_seek.h"

static struct rank *select_rank(const struct recording *recording, const char *number)
{
    if (number)
        return find_rank_or_die(recording, (int)parse_count("--rank", number, 0));
    if (recording->rank_count > 1)
        die_usage("choose a rank with --rank. 'rrmpi info' shows how each ended.");
    return recording->ranks;
}

static _Noreturn void exec_autopilot(const struct replay_target *target)
{
    GStrvBuilder *builder = rr_build_argv(&target->rr, "replay");
    GError *error = NULL;
    GStrv environment = rr_build_environment(&target->rr, &error);
    int status = 0;

    die_on_error(error);
    strv_add(builder, "-a", target->trace);
    /* This process must go on serving the payloads of a streamed rank. */
    pid_t rr = target->is_streamed ? fork() : 0;
    if (rr < 0)
        die("cannot start rr: %m.");
    if (rr == 0)
        exec_program(g_strv_builder_end(builder), environment);
    TEMP_FAILURE_RETRY(waitpid(rr, &status, 0));
    exit_with_status(status);
}

static void serve_external_debugger(struct session *session, int listener, int port)
{
    g_autofree char *script = find_gdb_script("rrmpi_gdb.py");

    printf("Serving rank %d on 127.0.0.1:%d. In gdb:\n"
           "  source %s\n"
           "  rrmpi-connect %d\n",
           replay_get_rank(session->process), port, script, port);
    fflush(stdout);
    serve_gdb(session, listener);
    session_close(session);
}

static void seek_to_output(struct session *session, int rank, const char *text)
{
    bool is_flush = false;
    struct replay_process *process =
        seek_output(&session->engine, session_get_analysis(session), rank, text, &is_flush,
                    session_reset_error(session));

    if (!process)
        return;
    session_set_process(session, process, 0);
    session->is_at_output = true;
    if (is_flush)
        session_print(
            session,
            "This write also has later lines, so the program may have buffered the text earlier.");
}

int run_replay_command(int argc, char **argv)
{
    const char *number = NULL, *call = NULL, *output = NULL, *port_text = NULL;
    bool autopilot = false;
    struct command_line line = parse_command_line(
        argc, argv, TAKES_DIRECTORY_AND_REST,
        (struct option_spec[]){
            {"rank", 'r', "R", "the rank to replay", .text = &number},
            {"call", 'c', "N", "start at this MPI call, as 'rrmpi log' numbers them",
             .text = &call},
            {"output", 0, "TEXT", "start where the rank last printed TEXT", .text = &output},
            {"serve", 's', "PORT", "wait for a debugger on 127.0.0.1; 0 picks a port",
             .text = &port_text},
            {"autopilot", 'a', NULL, "no debugger: print the rank's output", .flag = &autopilot},
            {0},
        });
    int port = port_text ? (int)parse_count("--serve", port_text, 0) : 0;
    struct call_id start = {.number = call ? parse_count("--call", call, 1) : 0};
    g_autofree char *gdb = g_find_program_in_path("gdb");
    struct session session;

    if (port > UINT16_MAX)
        die_usage("--serve takes a port from 0 to %d, not %d.", UINT16_MAX, port);
    if (output && (call || autopilot || !*output))
        die_usage("--output takes a text that is not empty, and excludes --call and --autopilot.");
    if (autopilot && (call || port_text))
        die_usage(
            "--autopilot runs to the end with no debugger, so it takes no --call or --serve.");
    if ((autopilot || port_text) && *line.rest)
        die_usage("this starts no gdb, so it takes no gdb options.");
    if (!gdb && !autopilot && !port_text)
        die("gdb is not installed. Install it, or replay with --autopilot.");

    struct recording *recording = open_recording_or_die(line.directory, NULL);
    start.rank = select_rank(recording, number)->number;
    session_open(&session, recording);
    const struct replay_target *target = session_get_target(&session, start.rank);
    if (target && call)
        analysis_check_call(session_get_analysis(&session), start, &session.error);
    die_on_error(session.error);
    if (autopilot)
        exec_autopilot(target);
    int listener = listen_on_loopback(&port);
    session_begin_progress(&session);
    if (output)
        seek_to_output(&session, start.rank, output);
    else
        session_seek(&session, start);
    session_end_progress(&session);
    die_on_error(session.error);
    if (!port_text)
        exit_with_status(run_gdb(&session, listener, port, line.rest, -1));
    serve_external_debugger(&session, listener, port);
    return EXIT_SUCCESS;
}
