/* Resolves the wrapped libc functions. Racing threads store identical values. */
#include "shim/libc.h"

struct libc libc_next;

__attribute__((constructor)) void libc_resolve(void)
{
#define X(function) libc_next.function = dlsym(RTLD_NEXT, #function);
    LIBC_FUNCTIONS(X)
#undef X
    libc_next.is_resolved = true;
}
