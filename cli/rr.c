/* rrmpi rr: plain rr, for machines on which it would not start by itself. */
#include "rr/rr.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "rr/events.h"

static pid_t rr_pid;

static void forward_signal(int signal)
{
    kill(rr_pid, signal);
}

static _Noreturn void exec_rr(const struct rr *rr, GStrvBuilder *argv, char **arguments)
{
    GError *error = NULL;
    GStrv environment = rr_build_environment(rr, &error);

    die_on_error(error);
    g_strv_builder_addv(argv, (const char **)arguments);
    exec_program(g_strv_builder_end(argv), environment);
}

/* A trace with no ticks must be repaired after rr has closed it. */
static _Noreturn void record_and_repair(const struct rr *rr, GStrvBuilder *argv, char **arguments)
{
    int name_fd = memfd_create("trace-name", 0), status;
    char trace[PATH_MAX] = "";
    GError *error = NULL;

    strv_add(argv, "-p", g_strdup_printf("%d", name_fd));
    if ((rr_pid = fork()) < 0)
        die("cannot start rr: %m.");
    if (rr_pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        exec_rr(rr, argv, arguments);
    }
    signal(SIGINT, SIG_IGN); /* as rr does: the terminal sends SIGINT to the program too */
    signal(SIGTERM, forward_signal);
    TEMP_FAILURE_RETRY(waitpid(rr_pid, &status, 0));
    if (pread(name_fd, trace, sizeof trace - 1, 0) > 0) {
        trace[strlen(trace) - 1] = 0;
        if (!events_repair(trace, NULL, &error))
            print_message("%s.", error->message);
    }
    exit_with_status(status);
}

int run_rr_command(int argc, char **argv)
{
    if (argc < 2)
        die_usage("give rr's command, as in: rrmpi rr pack DIR/rank-0");
    struct rr rr = find_rr_or_die();

    if (rr.mode == RR_COUNTERLESS && strcmp(argv[1], "record") == 0)
        record_and_repair(&rr, rr_build_argv(&rr, argv[1]), argv + 2);
    exec_rr(&rr, rr_build_argv(&rr, argv[1]), argv + 2);
}
