/* Validates each extension as it decodes it. An invalid one counts as absent. */
#include "analysis/extensions.h"

#include "analysis/user_frames.h"

static bool has_text(const struct extension *extension, size_t fixed_size)
{
    return extension->size > fixed_size && !((const char *)extension->payload)[extension->size - 1];
}

const struct extension *find_last_extension(const struct journal *journal, enum extension_type type,
                                            size_t fixed_size)
{
    for (uint32_t i = journal->extensions.count; i-- > 0;) {
        const struct extension *extension = &journal->extensions.items[i];

        if (extension->type == type)
            return has_text(extension, fixed_size) ? extension : NULL;
    }
    return NULL;
}

static const struct extension *find_site_extension(const struct journal *journal,
                                                   const struct site *site,
                                                   enum extension_type type)
{
    const struct extension *all = journal->extensions.items;
    uint32_t offset = get_next_offset(journal, (const uint64_t *)site->record - journal->words - 1);

    for (uint32_t index = BISECT(i, 0, journal->extensions.count, all[i].offset < offset);
         index < journal->extensions.count && all[index].offset == offset;
         index++, offset = get_next_offset(journal, offset))
        if (all[index].type == type && has_text(&all[index], 0))
            return &all[index];
    return NULL;
}

/* Returns the string at `*cursor` and advances past it, or returns "" at `end`. */
static const char *take_string(const char **cursor, const char *end)
{
    const char *string = *cursor < end ? *cursor : "";

    if (*cursor < end)
        *cursor += strlen(string) + 1;
    return string;
}

const char *read_python_frames(const struct journal *journal, const struct site *site,
                               enum extension_type type, struct stack *stack)
{
    const struct extension *extension = find_site_extension(journal, site, type);
    ARRAY(struct frame) frames = {0};

    *stack = (struct stack){0};
    if (!extension)
        return NULL;
    const char *cursor = extension->payload, *end = cursor + extension->size;
    const char *title = take_string(&cursor, end);

    for (;;) {
        const char *file = take_string(&cursor, end), *function = take_string(&cursor, end),
                   *line = take_string(&cursor, end);

        if (!*line)
            break;
        *array_append(frames) = make_source_frame(function, file, line, true);
    }
    *stack = (struct stack){frames.items, frames.count};
    return title;
}

char *read_last_error(const struct journal *journal, uint32_t *call)
{
    const struct extension *extension = find_last_extension(journal, EXTENSION_ERROR_TEXT, 0);

    if (!extension)
        return NULL;
    /* A fatal error's call is still open. Any other error directly follows its call's return. */
    *call = extension->last_call;
    while (*call && get_call_thread(journal, *call) != extension->thread)
        --*call;
    /* MPICH's text has the class, and then a line for each function down to the one that failed. */
    g_autofree char *text = g_strchomp(g_strdup(extension->payload));
    const char *last_line = strrchr(text, '\n'),
               *reason = last_line ? strstr(last_line, ": ") : NULL;

    if (!reason)
        return g_steal_pointer(&text);
    return g_strdup_printf("%.*s%s", (int)strcspn(text, ",\n"), text, reason);
}
