/* Demangles with libstdc++, which is loaded at run time: rr requires it, and the build does not. */
#include "analysis/demangle.h"

#include <dlfcn.h>

#include "support/support.h"

static char *call_cxa_demangle(const char *name)
{
    static char *(*demangle)(const char *, char *, size_t *, int *);
    void *library = demangle ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY);

    if (library)
        demangle = dlsym(library, "__cxa_demangle");
    return demangle ? demangle(name, NULL, NULL, NULL) : NULL;
}

static void remove_parameters(char *name)
{
    char *end = strrchr(name, ')');

    for (int depth = 0; end && end > name && (depth += (*end == ')') - (*end == '('));)
        end--;
    if (end && end > name)
        *end = 0;
}

/* Only a template has one. It ends at the last space outside brackets, before any operator. */
static const char *skip_return_type(const char *name)
{
    const char *start = name;
    int depth = 0;

    for (const char *cursor = name; *cursor && (depth || !g_str_has_prefix(cursor, "operator"));
         cursor++) {
        depth += (strchr("<({", *cursor) != NULL) - (strchr(">)}", *cursor) != NULL);
        if (*cursor == ' ' && !depth && !g_str_has_prefix(cursor, " const::"))
            start = cursor + 1;
    }
    return start;
}

char *demangle_function(const char *symbol)
{
    const char *separator = symbol ? strstr(symbol, "_MOD_") : NULL;

    if (separator && separator > symbol + 2 && g_str_has_prefix(symbol, "__"))
        return g_strdup_printf("%.*s::%s", (int)(separator - symbol - 2), symbol + 2,
                               separator + strlen("_MOD_"));
    if (!symbol || !g_str_has_prefix(symbol, "_Z"))
        return NULL;
    g_autofree char *unversioned = g_strndup(symbol, strcspn(symbol, "@")),
                    *name = call_cxa_demangle(unversioned);
    if (!name)
        return NULL;
    remove_parameters(name);
    return g_strdup(skip_return_type(name));
}

char *demangle_type(const char *name)
{
    char *demangled = call_cxa_demangle(name + (*name == '*')); /* GCC's mark of a local type */

    return demangled ? demangled : g_strdup(name);
}
