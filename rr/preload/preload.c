/* Linked into each library that is preloaded into rr. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "common/interpose.h"

void *find_next_symbol(const char *name)
{
    return dlsym(RTLD_NEXT, name);
}

/* rr's child processes must not load these libraries. They lead LD_PRELOAD, so each removes one. */
__attribute__((constructor)) static void remove_from_preload(void)
{
    const char *preload = getenv("LD_PRELOAD");
    const char *others = preload ? strchr(preload, ':') : NULL;

    if (others && others[1])
        setenv("LD_PRELOAD", others + 1, 1);
    else
        unsetenv("LD_PRELOAD");
}
