/* rrmpi diff: finds where two runs first differ, and the line that produced that value. */
#include <math.h>

#include "cli/cli.h"
#include "cli/diff/report.h"
#include "cli/format/calls.h"
#include "cli/format/progress_bar.h"
#include "replay/checkpoints.h"

/* As for diff(1). */
enum { EXIT_DIFFERENT = 1, EXIT_UNKNOWN = 2 };

static double parse_tolerance(const char *option, const char *text)
{
    if (!text)
        return 0;
    g_autofree char *number = g_strdelimit(g_strstrip(g_strdup(text)), "dD", 'e'); /* Fortran's */
    char *end;
    double tolerance = g_ascii_strtod(number, &end);

    if (end == number || *end || !isfinite(tolerance) || tolerance < 0)
        die_usage("%s takes a number that is not negative, such as 1e-12, not '%s'.", option, text);
    return tolerance;
}

/* `name` is a function, FILE or FILE:LINE, where FILE is a suffix of whole path components. */
static bool does_frame_match(const struct frame *frame, const char *name)
{
    g_autofree char *suffix = g_strconcat("/", name, NULL);
    g_autofree char *path = g_strconcat("/", frame->file, NULL);
    g_autofree char *location = g_strdup_printf("%s:%d", path, frame->line);

    return (frame->function && !g_ascii_strcasecmp(frame->function, name)) ||
           g_str_equal(frame->location, name) ||
           (frame->file && (g_str_has_suffix(location, suffix + (*name == '/')) ||
                            g_str_has_suffix(path, suffix + (*name == '/'))));
}

static bool is_call_ignored(struct analysis *analysis, struct call_id id, void *names)
{
    struct stack stack = get_call_stack(analysis, id);

    for (char **name = names; *name; name++)
        for (size_t i = 0; i < stack.count; i++)
            if (does_frame_match(&stack.frames[i], g_strstrip(*name)))
                return true;
    return false;
}

static void show_origin_progress(struct replay_engine *engine, int rank, uint32_t call)
{
    g_autofree char *detail = g_strdup_printf("tracing the value on rank %d", rank);

    show_progress_bar((double)call / (analysis_get_call_count(engine->context, rank) + 1), detail);
}

static void find_origin(struct diff_report *report)
{
    struct replay_engine *engine = report->comparison.engines[1];

    engine->context = report->comparison.analyses[1];
    engine->on_progress = show_origin_progress;
    trace_difference(&report->comparison, &report->origin, &report->origin_error);
    clear_progress();
}

int run_diff_command(int argc, char **argv)
{
    const char *relative = NULL, *absolute = NULL, *ignored = NULL;
    bool json = false;
    struct command_line line = parse_command_line(
        argc, argv, TAKES_TWO_DIRECTORIES,
        (struct option_spec[]){
            {"tolerance", 't', "X", "ignore relative differences up to X, as in 1e-12",
             .text = &relative},
            {"absolute-tolerance", 0, "X", "also ignore absolute differences up to X",
             .text = &absolute},
            {"ignore", 0, "LIST",
             "ignore the values sent from these functions, files or lines, as in "
             "print_timers,io.c:40",
             .text = &ignored},
            OPTION_JSON(json),
            {0},
        });
    g_auto(GStrv) ignored_names = ignored ? g_strsplit(ignored, ",", 0) : NULL;
    struct diff_report report = {
        .comparison = {.values = {.relative_tolerance = parse_tolerance("--tolerance", relative),
                                  .absolute_tolerance =
                                      parse_tolerance("--absolute-tolerance", absolute)},
                       .on_progress = show_progress_bar,
                       .is_call_ignored = ignored ? is_call_ignored : NULL,
                       .context = ignored_names},
        .names = {line.directory, line.second_directory}};
    struct comparison *comparison = &report.comparison;
    struct replay_engine engines[RUN_COUNT];
    GError *error = NULL;

    if (!line.second_directory)
        die_usage("diff compares two recordings: rrmpi diff DIR1 DIR2.");
    failure_exit_code = EXIT_UNKNOWN;
    for (int run = 0; run < RUN_COUNT; run++) {
        struct recording *recording = open_recording_or_die(report.names[run], NULL);

        comparison->analyses[run] = open_analysis_or_die(recording);
        comparison->engines[run] = &engines[run];
        engines[run] = (struct replay_engine){recording, run ? engines[0].rr : find_rr_or_die(),
                                              .interrupt_fd = -1};
        get_checkpoint_budget(&engines[run].checkpoint_budget, &error);
        die_on_error(error);
    }
    compare_recordings(comparison, &error);
    die_on_error(error);
    if (comparison->first && comparison->first->kind == DIFFERENCE_VALUE)
        find_origin(&report);
    (json ? print_diff_json : print_diff_text)(&report);
    if (comparison->first)
        return EXIT_DIFFERENT;
    return comparison->totals.unknown_count ? EXIT_UNKNOWN : EXIT_SUCCESS;
}
