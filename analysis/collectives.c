/* Looks up a call's collective operation by its function name. */
#include "analysis/collectives.h"

#define TABLE_ROW(name, layout) [OPERATION_##name] = {#name, layout},
static const struct {
    const char *name;
    unsigned layout;
} operations[] = {COLLECTIVE_OPERATIONS(TABLE_ROW)};

/* Advances `*text` past `prefix`, in any case, if it starts with that. */
static bool skip_prefix(const char **text, const char *prefix)
{
    size_t length = strlen(prefix);
    bool is_present = g_ascii_strncasecmp(*text, prefix, length) == 0;

    *text += is_present ? length : 0;
    return is_present;
}

struct collective describe_collective(const struct call *call)
{
    const char *name = call->function;

    skip_prefix(&name, call->nonblocking ? "MPI_I" : "MPI_");
    bool is_variant = skip_prefix(&name, "Neighbor_") || call->nonblocking;
    for (size_t i = OPERATION_OTHER + 1; i < G_N_ELEMENTS(operations); i++) {
        const char *suffix = name;

        if (g_ascii_toupper(*name) != *operations[i].name ||
            !skip_prefix(&suffix, operations[i].name))
            continue;
        bool is_basic_form = !is_variant && !*suffix;
        skip_prefix(&suffix, "_init");
        skip_prefix(&suffix, "_c");
        if (!*suffix)
            return (struct collective){i, operations[i].layout, call->traits & FROM_ROOT,
                                       call->traits & TO_ROOT, is_basic_form};
    }
    return (struct collective){0};
}
