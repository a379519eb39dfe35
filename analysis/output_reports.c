/* Parses the reports of the sanitizers and Python's tracebacks. */
#include "analysis/output_reports.h"

#include "analysis/causes.h"
#include "analysis/final_state.h"
#include "analysis/user_frames.h"

#define COLOR_PATTERN "\x1b\\[[0-9;]*m"
#define SANITIZER_PATTERN "(?:ERROR|WARNING): (\\w+Sanitizer): (.+?)(?: on | \\(|$)"
#define UNDEFINED_BEHAVIOR_PATTERN "^(.+?):(\\d+):\\d+: runtime error: (.*)"
#define SANITIZER_FRAME_PATTERN "^ +#\\d+ (?:0x\\S+ in )?(.+?) (\\S+?):(\\d+)"
#define PYTHON_FRAME_PATTERN "^  File \"(.*)\", line (\\d+), in (.*)"
#define TERMINATE_PREFIX "terminate called after throwing an instance of '"
#define TRACEBACK_HEADING "Traceback (most recent call last):"
/* The frames that gfortran, glibc, UCX and Open MPI print, and their headings. */
#define BACKTRACE_PATTERN                                                                          \
    "^\\s*$|^\\s*#?\\d+\\s+0x|^\tat .*:\\d+$|\\[0x[0-9a-f]+\\]$|^\\s*\\d+ +\\S+\\(.*\\)|^=+$"      \
    "|^==== backtrace|^Backtrace for this error|End of error message"

/* Returns the match's groups, with the whole match first, or NULL. */
static GStrv match_line(const char *pattern, const char *line)
{
    static GHashTable *compiled;
    g_autoptr(GMatchInfo) match = NULL;

    if (!compiled)
        compiled = g_hash_table_new(NULL, NULL);
    if (!g_hash_table_contains(compiled, pattern))
        g_hash_table_insert(compiled, (void *)pattern, g_regex_new(pattern, G_REGEX_RAW, 0, NULL));
    return g_regex_match(g_hash_table_lookup(compiled, pattern), line, 0, &match)
               ? g_match_info_fetch_all(match)
               : NULL;
}

/* Splits `text` into lines, without terminal colours. */
static GStrv split_lines(const char *text)
{
    g_autoptr(GRegex) color = g_regex_new(COLOR_PATTERN "|\r(?=\n)", G_REGEX_RAW, 0, NULL);
    g_autofree char *plain = g_regex_replace_literal(color, text, -1, 0, "", 0, NULL);

    return g_strsplit(plain ? plain : text, "\n", -1);
}

/* The start of the line with the first report by a sanitizer, or NULL. */
static const char *find_sanitizer_line(const char *text)
{
    static const char *const markers[][2] = {{"Sanitizer: ", SANITIZER_PATTERN},
                                             {": runtime error: ", UNDEFINED_BEHAVIOR_PATTERN}};

    for (size_t i = 0; i < G_N_ELEMENTS(markers); i++) {
        for (const char *rest = text; (rest = strstr(rest, markers[i][0]));) {
            const char *newline = memrchr(text, '\n', rest - text);
            const char *start = newline ? newline + 1 : text;

            rest = strchrnul(rest, '\n');
            g_autofree char *line = g_strndup(start, rest - start);
            g_auto(GStrv) plain = split_lines(line), groups = match_line(markers[i][1], *plain);
            if (groups)
                return start;
        }
    }
    return NULL;
}

/* The first stack in `lines`. */
static struct stack parse_sanitizer_stack(GStrv lines)
{
    ARRAY(struct frame) frames = {0};

    while (*lines && !strstr(*lines, " #0 "))
        lines++;
    for (; *lines && strstr(*lines, " #"); lines++) {
        g_auto(GStrv) groups = match_line(SANITIZER_FRAME_PATTERN, *lines);

        if (!groups)
            continue;
        *array_append(frames) = make_source_frame(groups[1], groups[2], groups[3], false);
        if (g_str_equal(groups[1], "main"))
            break;
    }
    return (struct stack){frames.items, frames.count};
}

static bool is_last_event(struct analysis *analysis, int rank, const char *position)
{
    const struct output_log *log = analysis_get_output(analysis, rank);

    return is_followed_only_by_exit(
        analysis, rank, output_log_find_write(log, position - log->text->str)->journal_length);
}

void find_sanitizer_report(struct analysis *analysis, struct diagnosis *diagnosis, int rank,
                           bool is_culprit)
{
    const char *start = find_sanitizer_line(analysis_get_output(analysis, rank)->text->str);

    if (!start)
        return;
    g_auto(GStrv) lines = split_lines(start), groups = match_line(SANITIZER_PATTERN, *lines),
                  undefined = match_line(UNDEFINED_BEHAVIOR_PATTERN, *lines);
    struct failure_cause cause = {CAUSE_SANITIZER, rank,
                                  .is_primary = is_culprit && is_last_event(analysis, rank, start)};

    if (groups) {
        cause.stack = parse_sanitizer_stack(lines);
        if (!cause.stack.count && cause.is_primary)
            cause.stack = analysis_get_final_stack(analysis, rank);
        g_autofree char *location = cause.stack.count ? describe_user_location(cause.stack) : NULL;
        add_cause(diagnosis, cause, "has a report from %s: %s%s%s", groups[1], groups[2],
                  location ? " " : "", location ? location : "");
    } else {
        struct frame frame = make_source_frame(NULL, undefined[1], undefined[2], false);

        cause.stack = (struct stack){g_memdup2(&frame, sizeof frame), 1};
        add_cause(diagnosis, cause, "has a report from UndefinedBehaviorSanitizer at %s: %s",
                  frame.location, undefined[3]);
    }
}

void find_python_traceback(struct analysis *analysis, struct diagnosis *diagnosis, int rank)
{
    const char *start =
        g_strrstr(analysis_get_output(analysis, rank)->text->str, TRACEBACK_HEADING);
    ARRAY(struct frame) frames = {0};

    if (!start || !is_last_event(analysis, rank, start))
        return;
    g_auto(GStrv) lines = split_lines(start);
    GStrv line = lines + 1;
    for (; *line && **line == ' '; line++) {
        g_auto(GStrv) groups = match_line(PYTHON_FRAME_PATTERN, *line);

        if (!groups || g_str_has_prefix(groups[1], "<frozen "))
            continue;
        struct frame frame = make_source_frame(groups[3], groups[1], groups[2], true);
        array_insert(frames, 0, frame);
    }
    /* KeyboardInterrupt results from stopping the job. */
    if (!frames.count || !*line || !**line || g_str_has_prefix(*line, "KeyboardInterrupt"))
        return;
    struct stack stack = {frames.items, frames.count};
    g_autofree char *location = describe_user_location(stack);
    int type_length = (int)strcspn(*line, ":");
    const char *message = (*line)[type_length] ? g_strchug(*line + type_length + 1) : "";

    add_cause(diagnosis,
              (struct failure_cause){CAUSE_EXCEPTION, rank, .stack = stack, .is_primary = true},
              "raised %.*s%s%.200s%s %s", type_length, *line, *message ? " (" : "", message,
              *message ? ")" : "", location);
}

void find_uncaught_exception(struct analysis *analysis, struct diagnosis *diagnosis, int rank)
{
    const char *start = g_strrstr(analysis_get_output(analysis, rank)->text->str, TERMINATE_PREFIX);
    struct failure_cause cause = {CAUSE_EXCEPTION, rank, .is_primary = true};

    if (!start || !is_last_event(analysis, rank, start) ||
        !(cause.stack = analysis_get_final_stack(analysis, rank)).count)
        return;
    /* With no handler, the stack is not unwound, so it still has the throw. */
    for (size_t i = 0; i + 1 < cause.stack.count; i++) {
        if (g_strcmp0(cause.stack.frames[i].function, "__cxa_throw") != 0)
            continue;
        cause.stack = (struct stack){cause.stack.frames + i + 1, cause.stack.count - i - 1};
        g_autofree char *location = describe_user_location(cause.stack);
        const char *type = start + strlen(TERMINATE_PREFIX);

        add_cause(diagnosis, cause, "threw %.*s %s, which nothing caught",
                  (int)strcspn(type, "'\n"), type, location);
        return;
    }
}

static bool is_informative(const char *line)
{
    g_auto(GStrv) groups = match_line(BACKTRACE_PATTERN, line);

    return !groups;
}

GStrv select_output_lines(struct analysis *analysis, int rank, size_t capacity)
{
    const char *text = analysis_get_output(analysis, rank)->text->str;
    const char *report = find_sanitizer_line(text);
    g_autoptr(GStrvBuilder) selected = g_strv_builder_new();

    /* UndefinedBehaviorSanitizer's report is one line, after which the program continues. */
    if (report && strstr(report, "Sanitizer: ")) {
        g_auto(GStrv) lines = split_lines(report);

        for (size_t i = 0, count = 0; lines[i]; i++) {
            bool is_summary = g_str_has_prefix(lines[i], "SUMMARY: ");

            if (is_summary || (*lines[i] && ++count < capacity))
                g_strv_builder_add(selected, lines[i]);
            if (is_summary)
                break;
        }
        return g_strv_builder_end(selected);
    }
    g_auto(GStrv) lines = split_lines(text);
    size_t first = g_strv_length(lines);
    for (size_t count = 0; first && count < capacity;)
        count += is_informative(lines[--first]);
    for (GStrv line = lines + first; *line; line++)
        if (is_informative(*line))
            g_strv_builder_add(selected, *line);
    return g_strv_builder_end(selected);
}
