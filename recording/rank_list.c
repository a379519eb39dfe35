/* Parses and formats rank lists. */
#include "recording/rank_list.h"

#include "support/support.h"

static const char whitespace[] = " \t\r\n";

/* Advances `*cursor` past a rank and the whitespace around it. Returns -1 if there is no rank. */
static long parse_rank(const char **cursor)
{
    char *end;

    *cursor += strspn(*cursor, whitespace);
    if (!g_ascii_isdigit(**cursor))
        return -1;
    long value = strtol(*cursor, &end, 10);

    *cursor = end + strspn(end, whitespace);
    return value <= INT_MAX ? value : -1;
}

struct rank_list_query rank_list_query(const char *list, int rank)
{
    struct rank_list_query result = {.is_valid = true, .lowest = INT_MAX};

    if (!list)
        return (struct rank_list_query){.is_valid = true, .contains = true};
    do {
        long first = parse_rank(&list), last = first;

        if (*list == '-') {
            list++;
            last = parse_rank(&list);
        }
        if (first < 0 || last < first)
            return (struct rank_list_query){0};
        result.contains |= first <= rank && rank <= last;
        result.lowest = MIN(result.lowest, (int)first);
        result.highest = MAX(result.highest, (int)last);
        list += *list == ',';
        list += strspn(list, whitespace);
    } while (*list);
    return result;
}

char *rank_list_format(const int *ranks, size_t count, size_t max_ranges)
{
    GString *list = g_string_new(NULL);
    size_t first = 0;

    for (size_t last = 0; first < count && max_ranges--; first = ++last) {
        while (last + 1 < count && ranks[last + 1] == ranks[last] + 1)
            last++;
        g_string_append_printf(list, "%s%d", first ? "," : "", ranks[first]);
        if (last > first)
            g_string_append_printf(list, "-%d", ranks[last]);
    }
    if (first < count)
        g_string_append_printf(list, " and %zu more", count - first);
    return g_string_free(list, false);
}
