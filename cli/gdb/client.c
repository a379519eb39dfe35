/* gdb loads rrmpi_gdb.py and connects before it handles the caller's options. */
#include "cli/gdb/client.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/gdb/server.h"
#include "support/files.h"
#include "support/subprocess.h"

char *find_gdb_script(const char *name)
{
    GError *error = NULL;
    char *path = find_own_file(name, &error);

    die_on_error(error);
    return path;
}

/* Returns the path of a gdb script with rr's commands, such as `when`. They all need ticks. */
static char *write_rr_gdbinit(const struct rr *rr)
{
    struct subprocess child = {g_strv_builder_end(rr_build_argv(rr, "gdbinit")),
                               .timeout_seconds = 30};
    int fd = memfd_create("rr-commands", 0);

    /* rr's hook for `run` steps first, which would consume a pending mpi move. */
    if (!subprocess_run(&child) || dprintf(fd, "%s\ndefine hook-run\nend\n", child.output) < 0)
        die("'rr gdbinit' failed: %s", child.output);
    return g_strdup_printf("/proc/self/fd/%d", fd);
}

static pid_t start_gdb(const struct replay_target *target, int port, char **options, int output_fd)
{
    pid_t pid = fork();

    if (pid < 0)
        die("cannot start gdb: %m.");
    if (pid > 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (output_fd >= 0) {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(output_fd, STDOUT_FILENO);
        dup2(output_fd, STDERR_FILENO);
    }
    GStrvBuilder *builder = g_strv_builder_new();
    strv_add(builder, "gdb", "-q");
    if (target->summary.has_ticks)
        strv_add(builder, "-x", write_rr_gdbinit(&target->rr));
    strv_add(builder, "-x", find_gdb_script("rrmpi_gdb.py"), "-ex",
             g_strdup_printf("rrmpi-connect %d", port));
    /* Past this function, the replay of a rank that lacks some payloads fails. */
    if (payloads_count_missing_bytes(&target->payloads) && !target->is_streamed)
        strv_add(builder, "-ex", "with breakpoint pending on -- break " UNAVAILABLE_SYMBOL);
    g_strv_builder_addv(builder, (const char **)options);
    exec_program(g_strv_builder_end(builder), NULL);
}

int run_gdb(struct session *session, int listener, int port, char **options, int output_fd)
{
    pid_t gdb = start_gdb(session->process->target, port, options, output_fd), reaped_pid = 0;
    int status = 0;

    signal(SIGINT, SIG_IGN); /* the terminal sends these to gdb too */
    signal(SIGQUIT, SIG_IGN);
    /* Given a bad option, gdb never connects. */
    while (!reaped_pid && poll(&(struct pollfd){listener, POLLIN, 0}, 1, 100) <= 0)
        reaped_pid = waitpid(gdb, &status, WNOHANG);
    if (!reaped_pid)
        serve_gdb(session, listener);
    session_close(session);
    if (!reaped_pid)
        TEMP_FAILURE_RETRY(waitpid(gdb, &status, 0));
    return status;
}
