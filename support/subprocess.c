/* Spawns a subprocess and reads its output line by line. */
#include "support/subprocess.h"

#include <glib-unix.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { MAX_OUTPUT_SIZE = 65536, POLL_INTERVAL_MS = 100 };

struct reader {
    struct subprocess *subprocess;
    int fd;
    double deadline;
};

static ssize_t read_until_deadline(void *cookie, char *buffer, size_t size)
{
    struct reader *reader = cookie;
    struct subprocess *subprocess = reader->subprocess;

    for (;;) {
        if (subprocess->adjust_deadline)
            reader->deadline = subprocess->adjust_deadline(reader->deadline, subprocess->context);
        subprocess->timed_out = get_monotonic_seconds() >= reader->deadline;
        if (subprocess->timed_out)
            return 0;
        if (poll(&(struct pollfd){reader->fd, POLLIN, 0}, 1, POLL_INTERVAL_MS) > 0)
            return read(reader->fd, buffer, size);
    }
}

static char *collect_output(struct subprocess *subprocess, int fd)
{
    struct reader reader = {subprocess, fd, get_monotonic_seconds() + subprocess->timeout_seconds};
    g_autoptr(FILE) input =
        fopencookie(&reader, "r", (cookie_io_functions_t){.read = read_until_deadline});
    GString *output = g_string_new(NULL);
    char line[4096];

    while (fgets(line, sizeof line, input)) {
        if (subprocess->on_line && subprocess->on_line(line, subprocess->context))
            reader.deadline = get_monotonic_seconds() + subprocess->timeout_seconds;
        else if (output->len < MAX_OUTPUT_SIZE)
            g_string_append(output, line);
    }
    return g_string_free(output, false);
}

void isolate_subprocess(void *unused G_GNUC_UNUSED)
{
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

bool subprocess_run(struct subprocess *subprocess)
{
    g_autoptr(GError) error = NULL;
    int pipe_fds[2] = {-1, -1};
    GPid pid = 0;

    subprocess->status = W_EXITCODE(127, 0);
    if (g_unix_open_pipe(pipe_fds, FD_CLOEXEC, &error))
        g_spawn_async_with_fds(NULL, subprocess->argv, subprocess->environment,
                               G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, isolate_subprocess,
                               NULL, &pid, -1, pipe_fds[1], pipe_fds[1], &error);
    close(pipe_fds[1]);
    subprocess->output = error ? g_strdup(error->message) : collect_output(subprocess, pipe_fds[0]);
    close(pipe_fds[0]);
    if (subprocess->timed_out)
        kill(-pid, SIGKILL);
    if (!error)
        TEMP_FAILURE_RETRY(waitpid(pid, &subprocess->status, 0));
    return subprocess->status == 0 && !subprocess->timed_out;
}
