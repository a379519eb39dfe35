/* rrmpi check: reports the MPI errors in a run, also those that did no harm in it. */
#include "analysis/check/check.h"

#include "cli/cli.h"
#include "cli/format/calls.h"
#include "cli/format/findings.h"
#include "cli/format/progress_bar.h"
#include "recording/protection.h"
#include "replay/buffer_check.h"
#include "support/json.h"

static uint32_t count_errors(const struct check_report *report)
{
    uint32_t count = 0;

    ARRAY_FOREACH (finding, report->findings)
        count += !finding->is_warning;
    return count;
}

static void print_text_report(const struct check_report *report, const char *replay_command)
{
    g_autoptr(GString) text = g_string_new(NULL);
    uint32_t error_count = count_errors(report),
             warning_count = report->findings.count - error_count;

    ARRAY_FOREACH (finding, report->findings) {
        append_finding(text, report->analysis, finding, replay_command);
        g_string_append_c(text, '\n');
    }
    ARRAY_FOREACH (sentence, report->skipped) {
        append_sanitized(text, *sentence);
        g_string_append_c(text, '\n');
    }
    printf("%s%u error%s, %u warning%s.\n", text->str, error_count, error_count == 1 ? "" : "s",
           warning_count, warning_count == 1 ? "" : "s");
}

static void print_json_report(const struct check_report *report, const char *replay_command)
{
    json_t *skipped = json_array();

    ARRAY_FOREACH (sentence, report->skipped)
        json_array_append_new(skipped, json_from_bytes(*sentence));
    json_auto_t *value = json_pack("{so so}", "findings", findings_to_json(report, replay_command),
                                   "skipped", skipped);
    print_json(value);
}

static bool has_packed_rank(const struct recording *recording)
{
    for (size_t i = 0; i < recording->rank_count; i++)
        if (rank_is_packed(&recording->ranks[i]))
            return true;
    return false;
}

int run_check_command(int argc, char **argv)
{
    bool json = false, force_replay = false, skip_replay = false;
    struct command_line line = parse_command_line(
        argc, argv, TAKES_DIRECTORY,
        (struct option_spec[]){
            {"no-replay", 0, NULL, "check only the journals, and not the buffers' memory",
             .flag = &skip_replay},
            {"replay", 0, NULL, "replay also a packed recording, which runs its code",
             .flag = &force_replay},
            OPTION_JSON(json),
            {0},
        });

    if (force_replay && skip_replay)
        die_usage("--replay and --no-replay exclude each other.");
    struct recording *recording = open_recording_or_die(line.directory, NULL);
    if (!recording->has_job)
        die("%s has no journal of MPI calls. Only 'rrmpi record' keeps one.", recording->directory);
    const char *skip_reason =
        skip_replay ? "that needs a replay"
        : !force_replay && has_packed_rank(recording)
            ? "a replay runs code from this packed recording. Add --replay if you trust its sender"
            : NULL;
    struct rank_samples *samples =
        skip_reason ? NULL : g_new0(struct rank_samples, recording->rank_count);
    struct check_report report = {.analysis = open_analysis_or_die(recording)};
    struct checker *checker = check_ranks(&report, samples);
    struct buffer_check *replays =
        samples ? buffer_check_start(&report, recording, samples, show_progress_bar) : NULL;
    g_autofree char *directory =
        quote_shell_argument(line.directory ? line.directory : recording->directory);
    g_autofree char *replay_command = g_strconcat("rrmpi replay ", directory, NULL);

    check_job(checker);
    if (skip_reason)
        *array_append(report.skipped) =
            g_strdup_printf("The buffers' memory was not checked: %s.", skip_reason);
    if (replays)
        buffer_check_finish(replays);
    sort_findings(&report);
    (json ? print_json_report : print_text_report)(&report, replay_command);
    return count_errors(&report) ? EXIT_FAILURE : EXIT_SUCCESS;
}
