/* Reports how the recorded run differed from a native one, in ways that the program observed. */
#include "common/differences.h"

#include "analysis/findings.h"
#include "cli/explain/differences.h"

static GArray *find_affected_ranks(const struct recording *recording, enum difference difference)
{
    GArray *ranks = g_array_new(false, false, sizeof(int));

    for (size_t i = 0; i < recording->rank_count; i++)
        if (g_strv_contains((const char *const *)recording->ranks[i].metadata.differences,
                            differences[difference].name))
            g_array_append_val(ranks, recording->ranks[i].number);
    return ranks;
}

void append_differences(GString *out, const struct recording *recording)
{
    for (enum difference difference = 0; difference < DIFFERENCE_COUNT; difference++) {
        g_autoptr(GArray) ranks = find_affected_ranks(recording, difference);

        if (!ranks->len)
            continue;
        g_autofree char *phrase = format_rank_phrase((const int *)ranks->data, ranks->len);
        g_string_append_printf(out, "\nUnlike in a native run, %s (%s).\n",
                               differences[difference].description, phrase);
    }
}

json_t *differences_to_json(const struct recording *recording)
{
    json_t *object = json_object();

    for (enum difference difference = 0; difference < DIFFERENCE_COUNT; difference++) {
        g_autoptr(GArray) ranks = find_affected_ranks(recording, difference);
        json_t *list = ranks->len ? json_array() : NULL;

        for (size_t i = 0; i < ranks->len; i++)
            json_array_append_new(list, json_integer(g_array_index(ranks, int, i)));
        json_object_set_new(object, differences[difference].name, list);
    }
    return object;
}
