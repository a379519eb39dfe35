/* Exits and execs. Only the commands may do that: the libraries return errors. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/analysis.h"
#include "cli/cli.h"
#include "cli/format/progress_bar.h"
#include "replay/restore.h"
#include "rr/rr.h"

int failure_exit_code = EXIT_FAILURE;

void die_with_code(int exit_code, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_message_v(format, arguments);
    va_end(arguments);
    exit(exit_code);
}

void exit_with_status(int wait_status)
{
    if (WIFSIGNALED(wait_status)) {
        sigset_t fatal;

        prctl(PR_SET_DUMPABLE, 0); /* this process's core file would replace the program's */
        signal(WTERMSIG(wait_status), SIG_DFL);
        sigemptyset(&fatal);
        sigaddset(&fatal, WTERMSIG(wait_status));
        sigprocmask(SIG_UNBLOCK, &fatal, NULL);
        raise(WTERMSIG(wait_status));
    }
    exit(WEXITSTATUS(wait_status));
}

void exec_program(char **argv, char **environment)
{
    execvpe(argv[0], argv, environment ? environment : environ);
    print_message("cannot run %s: %m.", argv[0]);
    _exit(errno == ENOENT ? 127 : 126);
}

static void print_warning(const char *message)
{
    print_message("%s", message);
}

struct recording *open_recording_or_die(const char *path, const char *ranks)
{
    GError *error = NULL;
    struct recording *recording = recording_open(path, show_progress_bar, &error);

    restore_observer = (struct restore_observer){show_progress_bar, print_warning};
    parse_rank_list(ranks, 0);
    if (!recording || (ranks && !recording_select_ranks(recording, ranks, &error)))
        die("%s", error->message);
    return recording;
}

struct analysis *open_analysis_or_die(struct recording *recording)
{
    enum { MAX_WARNINGS = 4 };
    GError *error = NULL;
    struct analysis *analysis = analysis_open(recording, &error);
    size_t unreadable_count = 0;
    bool has_calls = false;

    die_on_error(error);
    for (size_t i = 0; i < recording->rank_count; i++) {
        int rank = recording->ranks[i].number;

        has_calls |= analysis_get_call_count(analysis, rank) > 0;
        if (analysis_get_journal_error(analysis, rank) && unreadable_count++ < MAX_WARNINGS)
            print_message("the MPI calls of rank %d are unknown: %s", rank,
                          analysis_get_journal_error(analysis, rank));
    }
    if (unreadable_count > MAX_WARNINGS)
        print_message("%zu more journals cannot be read. 'rrmpi verify' lists them.",
                      unreadable_count - MAX_WARNINGS);
    if (unreadable_count && !has_calls)
        exit(failure_exit_code);
    return analysis;
}

struct rank *find_rank_or_die(const struct recording *recording, int number)
{
    GError *error = NULL;
    struct rank *rank = recording_find_rank(recording, number, &error);

    die_on_error(error);
    return rank;
}

struct rr find_rr_or_die(void)
{
    GError *error = NULL;
    struct rr rr;

    rr_require(&rr, &error);
    die_on_error(error);
    return rr;
}
