/* Reports that the program has threads, which rr runs one at a time. */
#include "shim/libc.h"
#include "shim/wait/wait.h"

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*start)(void *), void *argument)
{
    /* OpenBLAS starts its pool when it is loaded, and runs none of the program's code in it. */
    static const char *const ignored_libraries[] = {"lib*openblas*", NULL};

    if (shim_is_recorded() && !wait_is_in_call() &&
        !shim_has_reported(DIFFERENCE_SERIALISED_THREADS) &&
        !shim_is_in_library((const void *)start, ignored_libraries))
        shim_report_difference(DIFFERENCE_SERIALISED_THREADS);
    return NEXT(pthread_create)(thread, attributes, start, argument);
}
