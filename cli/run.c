/* rrmpi run: launches `rrmpi record` with the program's own mpiexec. */
#include <math.h>
#include <unistd.h>

#include "cli/program.h"
#include "cli/record.h"
#include "cli/until_failure.h"
#include "recording/job.h"
#include "rr/rr.h"
#include "support/files.h"

static double parse_seconds(const char *text)
{
    static const char units[] = "smh";
    static const double unit_seconds[] = {1, 60, 3600};
    char *end;
    double number = strtod(text, &end);
    const char *unit = *end ? strchr(units, g_ascii_tolower(*end)) : NULL;

    end += unit != NULL;
    if (end[strspn(end, " \t\r\n")] || !(number > 0 && number < 1e9))
        die_usage("--timeout takes a positive time, as in 90, 1.5m or 2h, not '%s'.", text);
    return number * (unit ? unit_seconds[unit - units] : 1);
}

static char *create_recording_directory(void)
{
    g_autofree char *root = get_recordings_root();
    char date[32];

    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime(&(time_t){time(NULL)}));
    char *path = g_strdup_printf("%s/run-%s-XXXXXX", root, date);
    if (!make_private_directory(root) || !mkdtemp(path))
        die("cannot make a directory in %s: %m. Set RRMPI_DIR, or give -o.", root);
    return path;
}

static GStrv build_launcher_argv(const char *ranks, const struct record_options *options,
                                 char **command)
{
    char *launcher = find_launcher(command);
    g_autoptr(GStrvBuilder) argv = g_strv_builder_new();

    if (!launcher)
        die("found no mpiexec for %s. Use your launcher: mpiexec -n %s rrmpi record %s", *command,
            ranks, *command);
    strv_add(argv, launcher, "-n", ranks, get_own_program(), "record", "-o", options->directory);
    if (options->ranks)
        strv_add(argv, "--ranks", options->ranks);
    if (options->payloads)
        strv_add(argv, "--payloads", options->payloads);
    if (options->chaos)
        strv_add(argv, "--chaos");
    strv_add(argv, "--");
    g_strv_builder_addv(argv, (const char **)command);
    return g_strv_builder_end(argv);
}

int run_run_command(int argc, char **argv)
{
    struct record_options options = {0};
    const char *ranks = NULL, *timeout = NULL, *runs = NULL;
    bool until_failure = false;
    struct option_spec specs[] = {
        {"np", 'n', "N", "run N ranks", .text = &ranks},
        RECORD_OPTIONS(options),
        {"timeout", 0, "SECONDS", "stop the job after this long, and exit 124", .text = &timeout},
        {"until-failure", 0, NULL, "record repeatedly, and keep only a run that fails or hangs",
         .flag = &until_failure},
        {"max-runs", 0, "N", "with --until-failure: give up after N runs, and exit 0",
         .text = &runs},
        {0},
    };
    char **command = parse_command_line(argc, argv, TAKES_PROGRAM, specs).rest;

    if (!ranks || !*command)
        die_usage("give the number of ranks and the program, as in: rrmpi run -n 4 ./app");
    long size = parse_count("-n", ranks, 1);
    double seconds = timeout ? parse_seconds(timeout) : INFINITY;
    long max_runs = runs ? parse_count("--max-runs", runs, 1) : LONG_MAX;
    if (runs && !until_failure)
        die_usage("--max-runs goes with --until-failure.");
    apply_record_options(&options, (int)size, false);
    g_autofree char *count = g_strdup_printf("%ld", size);
    GError *error = NULL;

    check_recordable(*command, &error);
    die_on_error(error);
    find_rr_or_die();
    if (options.directory)
        job_prepare_directory(options.directory, &error);
    else
        options.directory = create_recording_directory();
    die_on_error(error);
    struct job_run run = {build_launcher_argv(count, &options, command), options.directory, seconds,
                          .output = STDOUT_FILENO};
    if (until_failure)
        run_until_failure(&run, max_runs);
    launch_job(&run);
    if (run.stop)
        print_message("stopped the job after %g s.", seconds);
    exit_with_job_status(&run);
}
