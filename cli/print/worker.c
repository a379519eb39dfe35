/* The user's text reaches gdb as JSON in an environment variable, and never as a command. */
#include "cli/print/worker.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cli/gdb/client.h"
#include "cli/gdb/listener.h"

#define ENV_PRINT_REQUEST "_RRMPI_PRINT_REQUEST"

enum { MAX_LOG_SIZE = 500 };

static struct session session;
static _Atomic double *shared_progress;

/* Without its connection to gdb, the session ends and removes its temporary files. */
static void handle_termination(G_GNUC_UNUSED int signal)
{
    if (shutdown(session.engine.interrupt_fd, SHUT_RDWR) != 0)
        _exit(EXIT_FAILURE);
}

static void store_progress(G_GNUC_UNUSED struct replay_engine *engine, G_GNUC_UNUSED int rank,
                           G_GNUC_UNUSED uint32_t call)
{
    const struct replay_process *process = session.process;

    if (process && process->control)
        *shared_progress =
            (double)process->control->event / (double)process->target->summary.events;
}

static _Noreturn void exit_with_error(int fd, const char *message)
{
    json_auto_t *record = json_pack("{so}", "failure", json_from_bytes(message));
    g_autofree char *line = json_dumps(record, 0);

    dprintf(fd, "%s\n", line);
    _exit(EXIT_FAILURE);
}

static char *read_log(int fd)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *text = NULL;

    g_file_get_contents(path, &text, NULL, NULL);
    const char *tail = text ? g_strstrip(text) : "";

    if (strlen(tail) > MAX_LOG_SIZE)
        tail = strchrnul(tail + strlen(tail) - MAX_LOG_SIZE, '\n');
    return g_strconcat("gdb failed:\n", tail + (*tail == '\n'), NULL);
}

static _Noreturn void run_worker(int rank, struct recording *recording, json_t *request, int fd)
{
    int port = 0, listener = listen_on_loopback(&port), log_fd = memfd_create("gdb", MFD_CLOEXEC);

    session_open(&session, recording);
    session.engine.checkpoint_budget = 0;
    session.engine.on_output = NULL;
    session.engine.on_progress = store_progress;
    signal(SIGTERM, handle_termination);
    if (!session_seek(&session, (struct call_id){rank, 0}))
        exit_with_error(fd, session.error->message);
    json_object_set_new(request, "fd", json_integer(dup(fd)));
    setenv(ENV_PRINT_REQUEST, json_dumps(request, JSON_ENSURE_ASCII), true);
    char *options[] = {"-nx",  "-batch",
                       "-iex", "set auto-load gdb-scripts off",
                       "-x",   find_gdb_script("rrmpi_print.py"),
                       NULL};

    unsetenv("DEBUGINFOD_URLS");
    if (run_gdb(&session, listener, port, options, log_fd) != 0)
        exit_with_error(fd, read_log(log_fd));
    _exit(EXIT_SUCCESS);
}

void worker_start(struct worker *worker, struct recording *recording, json_t *request)
{
    int fds[2];

    fflush(stdout);
    if (pipe2(fds, O_CLOEXEC) != 0 || (worker->pid = fork()) < 0)
        die("cannot start the replay of rank %d: %m.", worker->rank->number);
    if (!worker->pid) {
        setpgid(0, 0); /* Ctrl-C ends only the parent */
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        close(fds[0]);
        shared_progress = worker->progress;
        run_worker(worker->rank->number, recording, request, fds[1]);
    }
    close(fds[1]);
    worker->fd = fds[0];
    worker->input = g_string_new(NULL);
}
