/* stdio keeps only an error flag for a stream, so a custom stream saves the errno. */
#include "cli/standard_output.h"

#include <signal.h>
#include <unistd.h>

#include "support/support.h"

static int write_errno;
static bool has_output;

static ssize_t write_bytes(void *cookie G_GNUC_UNUSED, const char *bytes, size_t size)
{
    size_t written = 0;

    has_output = true;
    while (written < size && !write_errno) {
        ssize_t count = TEMP_FAILURE_RETRY(write(STDOUT_FILENO, bytes + written, size - written));

        if (count < 0)
            write_errno = errno;
        else
            written += count;
    }
    return (ssize_t)written;
}

static void report_write_error(void)
{
    fflush(stdout);
    /* NFS reports a full disk only when the file is closed. */
    if (has_output && !write_errno && close(STDOUT_FILENO) != 0)
        write_errno = errno;
    if (write_errno) {
        print_message("cannot write to standard output: %s.", strerror(write_errno));
        _exit(EXIT_FAILURE);
    }
}

static void handle_size_limit(int number G_GNUC_UNUSED)
{
}

void monitor_standard_output(void)
{
    /* A write beyond `ulimit -f` then fails with EFBIG. Unlike SIG_IGN, exec resets a handler. */
    if (signal(SIGXFSZ, handle_size_limit) == SIG_IGN)
        signal(SIGXFSZ, SIG_IGN);
    stdout = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_bytes});
    setvbuf(stdout, NULL, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF, BUFSIZ);
    atexit(report_write_error);
}
