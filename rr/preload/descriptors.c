/*
 * Part of librrmpi-hooks.so, which is preloaded into rr in every mode. It checks rr's use of its
 * debugger port, of standard output and of file locks.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/interpose.h"
#include "common/message.h"
#include "common/tcp_peer.h"

/* rr serves whoever connects first, and a debugger can read and write the user's files. */
EXPORT int accept(int listener, __SOCKADDR_ARG address, socklen_t *size)
{
    int fd;

    while ((fd = NEXT(accept)(listener, address, size)) >= 0 && !is_tcp_peer_same_user(fd)) {
        print_message("refused a connection from another user.");
        close(fd);
    }
    return fd;
}

/* If rr cannot repeat the program's output, it aborts with a backtrace of its own. */
EXPORT ssize_t write(int fd, const void *bytes, size_t size)
{
    ssize_t count = NEXT(write)(fd, bytes, size);

    if (count < 0 && fd == STDOUT_FILENO && errno != EINTR) {
        print_message("cannot write to standard output: %m.");
        _exit(EXIT_FAILURE);
    }
    return count;
}

/* rr aborts if it cannot lock a new trace, as on Lustre mounted with noflock. */
EXPORT int flock(int fd, int operation)
{
    int result = NEXT(flock)(fd, operation);

    return result < 0 && (errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP) ? 0 : result;
}
