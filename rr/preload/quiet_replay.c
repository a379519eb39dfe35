/*
 * Part of librrmpi-hooks.so. In replay, the shim prints bursts of output itself, to the descriptors
 * that it inherits from rr. This makes `rr replay -q` silence those too.
 */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "common/interpose.h"

static bool is_quiet_replay;

__attribute__((constructor)) static void detect_quiet_replay(int argc, char **argv)
{
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        is_quiet_replay |= !strcmp(argv[i], "-q") || !strcmp(argv[i], "--no-redirect-output");
}

/* rr calls this only in the first tracee of a replay, before it emulates system calls. */
EXPORT pid_t setsid(void)
{
    if (is_quiet_replay) {
        int fd = open("/dev/null", O_WRONLY | O_CLOEXEC);

        dup2(fd, STDOUT_FILENO);
        dup2(fd, STDERR_FILENO);
    }
    return NEXT(setsid)();
}
