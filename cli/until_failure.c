/* Records a job repeatedly, and keeps the run that fails. */
#include "cli/until_failure.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/hang_monitor.h"
#include "cli/cli.h"
#include "cli/format/progress_bar.h"
#include "common/settings.h"
#include "recording/job.h"

/* An idle interval causes a warning if it exceeds both these seconds and this many passing runs. */
enum { IDLE_WARNING_SECONDS = 10, IDLE_WARNING_RUNS = 3, REPORT_SECONDS = 10 };

struct failure_search {
    long passed;
    double start, longest_run, last_report_time;
    struct hang_monitor monitor;
    bool has_warned;
};

static void show_progress(struct failure_search *search)
{
    double now = get_monotonic_seconds();

    show_progress_line("run %ld, after %.0f s with no failure", search->passed + 1,
                       now - search->start);
    if (!isatty(STDERR_FILENO) && now > search->last_report_time + REPORT_SECONDS) {
        print_job_message("at run %ld, after %.0f s with no failure.", search->passed + 1,
                          now - search->start);
        /* The interval grows, so that a long search writes few lines. */
        search->last_report_time = now + (now - search->start) / 4;
    }
}

static bool is_hung(void *context)
{
    struct failure_search *search = context;
    const struct hang_monitor *monitor = &search->monitor;

    show_progress(search);
    if (!search->has_warned && monitor->active_rank >= 0 &&
        monitor->idle_seconds > IDLE_WARNING_SECONDS &&
        monitor->idle_seconds > IDLE_WARNING_RUNS * search->longest_run) {
        search->has_warned = true;
        clear_progress();
        print_message(
            "run %ld has made no MPI call for %d s, but rank %d may be working, so it goes on.\n"
            "       Ctrl-C stops, keeps and explains it. --timeout sets a limit.",
            search->passed + 1, monitor->idle_seconds, monitor->active_rank);
    }
    return hang_monitor_poll(&search->monitor);
}

/* Each run gets the same stdin: a regular file, or /dev/null. Returns the initial offset. */
static off_t prepare_input(void)
{
    struct stat input = {0};

    if (fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode))
        return lseek(STDIN_FILENO, 0, SEEK_CUR);
    if (S_ISFIFO(input.st_mode))
        print_job_message("a pipe cannot be read again, so the job gets no input. Use < FILE.");
    if (!freopen("/dev/null", "r", stdin))
        die("cannot open /dev/null: %m.");
    return 0;
}

static void show_output(int output)
{
    char chunk[1 << 16];

    lseek(output, 0, SEEK_SET);
    for (ssize_t count; (count = read(output, chunk, sizeof chunk)) > 0;)
        fwrite(chunk, 1, count, stdout);
    fflush(stdout);
}

static _Noreturn void report_failed_run(const struct failure_search *search,
                                        const struct job_run *run, const char *output)
{
    g_autofree char *final_path = g_strdup_printf("%s/" OUTPUT_FILE, run->directory);
    const char *outcome = run->stop == STOPPED_AS_HUNG ? "hung"
                          : run->stop                  ? "outlasted --timeout"
                          : run->interrupt             ? "was interrupted"
                                                       : "failed";

    show_output(run->output);
    if (!run->recorded) {
        unlink(output);
        rmdir(run->directory);
        die("%s started no rank.", *run->argv);
    }
    rename(output, final_path);
    print_message("run %ld %s, after %.0f s. It is kept in %s", search->passed + 1, outcome,
                  get_monotonic_seconds() - search->start, run->directory);
    run_explain_command(2, (char *[]){"explain", (char *)run->directory, NULL});
    fflush(stdout);
    if (run->interrupt)
        exit_with_status(run->interrupt);
    exit_with_job_status(run);
}

void run_until_failure(const struct job_run *job, long max_runs)
{
    struct failure_search search = {.start = get_monotonic_seconds(),
                                    .last_report_time = get_monotonic_seconds()};
    /* Hidden until the run is kept, since ranks record only into a directory that looks empty. */
    g_autofree char *output = g_strdup_printf("%s/." OUTPUT_FILE, job->directory);
    off_t input = prepare_input();
    int interrupt = 0;

    while (search.passed < max_runs && !interrupt) {
        struct job_run run = *job;
        double start = get_monotonic_seconds();

        run.is_hung = is_hung;
        run.context = &search;
        run.output = open(output, O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
        if (run.output < 0)
            die("cannot write %s: %m.", output);
        search.monitor = (struct hang_monitor){.directory = job->directory};
        search.has_warned = false;
        lseek(STDIN_FILENO, input, SEEK_SET);
        launch_job(&run);
        hang_monitor_clear(&search.monitor);
        interrupt = run.interrupt;
        clear_progress();
        /* Ctrl-C ends the search. Other signals come from a batch time limit. */
        if (run.stop ||
            (interrupt ? interrupt != SIGINT || search.has_warned : run.status || !run.recorded))
            report_failed_run(&search, &run, output);
        close(run.output);
        job_erase(job->directory);
        search.passed += !interrupt;
        search.longest_run = MAX(search.longest_run, get_monotonic_seconds() - start);
    }
    unlink(output);
    rmdir(job->directory);
    print_message("%ld run%s passed in %.0f s, and nothing is kept.", search.passed,
                  search.passed == 1 ? "" : "s", get_monotonic_seconds() - search.start);
    exit_with_status(interrupt);
}
