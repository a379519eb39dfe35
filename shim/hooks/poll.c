/* Hooks for poll and epoll. Calls that involve a tracked descriptor go to the transport. */
#include "shim/libc.h"
#include "shim/transport/transport.h"

EXPORT int poll(struct pollfd *polled, nfds_t count, int timeout)
{
    for (nfds_t i = 0; !LIST_EMPTY(&tracked_files) && i < count; i++)
        if (transport_find_file(polled[i].fd))
            return readiness_poll(polled, count, timeout);
    return get_libc()->poll(polled, count, timeout);
}

/* The _FORTIFY_SOURCE variant of poll. */
EXPORT int __poll_chk(struct pollfd *polled, nfds_t count, int timeout, size_t capacity);

int __poll_chk(struct pollfd *polled, nfds_t count, int timeout, size_t capacity)
{
    return count <= capacity / sizeof *polled ? poll(polled, count, timeout)
                                              : NEXT(__poll_chk)(polled, count, timeout, capacity);
}

EXPORT int epoll_wait(int fd, struct epoll_event *events, int max_events, int timeout)
{
    return transport_find_file(fd) ? readiness_epoll_wait(fd, events, max_events, timeout)
                                   : get_libc()->epoll_wait(fd, events, max_events, timeout);
}

EXPORT int epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event)
{
    /* Track all of MPI's epoll sets: one may be nested in another before it has a socket. */
    bool is_tracked =
        transport_find_file(fd) ||
        (!transport_find_file(epoll_fd) && transport_is_enabled() && shim_is_mpi_code(CALLER()));

    if (!is_tracked || (!event && operation != EPOLL_CTL_DEL))
        return get_libc()->epoll_ctl(epoll_fd, operation, fd, event);
    transport_lock();
    int result = readiness_epoll_ctl(epoll_fd, operation, fd, event);
    transport_unlock();
    return result;
}
