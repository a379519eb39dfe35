/*
 * The dynamic loader unmaps a library before removing it from the link map, so a profiler that
 * unwinds in a signal handler crashes on a signal between the two. Under rr that is likely, because
 * a system call takes far longer than the surrounding code. This hook blocks signals meanwhile.
 */
#include <signal.h>

#include "shim/libc.h"

EXPORT int dlclose(void *library)
{
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked, previous;

    if (!shim_is_recorded())
        return get_libc()->dlclose(library);
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    int result = get_libc()->dlclose(library);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return result;
}
