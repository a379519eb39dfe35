/* Has a libfabric provider's file name, so the transport treats its sockets as MPI's. */
#include <sys/socket.h>

int provider_listen(int fd, int backlog);
int provider_connect(int fd, const struct sockaddr *address, socklen_t length);

int provider_listen(int fd, int backlog)
{
    volatile int result = listen(fd, backlog); /* not a tail call */

    return result;
}

int provider_connect(int fd, const struct sockaddr *address, socklen_t length)
{
    volatile int result = connect(fd, address, length);

    return result;
}
