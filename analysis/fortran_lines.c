/* Searches a Fortran procedure's source for a call statement. */
#include "analysis/fortran_lines.h"

#define END_PATTERN "^\\s*(contains\\b|end\\s*(program|subroutine|function|procedure|!|$))"

static bool matches_pattern(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_CASELESS | G_REGEX_RAW, 0);
}

bool is_fortran_source(const char *file)
{
    const char *suffix = file ? strrchr(file, '.') : NULL;

    return suffix && g_ascii_tolower(suffix[1]) == 'f' &&
           matches_pattern("^\\.f(or|\\d\\d)?$", suffix);
}

int find_fortran_call_line(const struct recording *recording, const char *file, int caller_line,
                           const char *callee)
{
    g_autofree char *path = recording_find_source(recording, file, &(bool){false}), *text = NULL;
    int found = 0, interface_depth = 0;

    if (!path || !callee || caller_line < 1 || !g_file_get_contents(path, &text, NULL, NULL))
        return 0;
    g_autofree char *name = g_regex_escape_string(callee, -1),
                    *call_pattern = g_strdup_printf("^[^!]*\\bcall\\s+%s\\b", name);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (int i = caller_line, count = (int)g_strv_length(lines); i < count; i++) {
        interface_depth += matches_pattern("^\\s*(abstract\\s+)?interface\\b", lines[i]) -
                           matches_pattern("^\\s*end\\s*interface\\b", lines[i]);
        if (!interface_depth && matches_pattern(END_PATTERN, lines[i]))
            break;
        if (!matches_pattern(call_pattern, lines[i]))
            continue;
        if (found)
            return 0;
        found = i + 1;
    }
    return found;
}
