/* Hooks for the calls that open and close connections. */
#include "shim/libc.h"
#include "shim/policy.h"
#include "shim/transport/transport.h"

static bool is_mpi_tcp(int fd, const struct sockaddr *address, const void *caller)
{
    int type = 0;

    return address && address->sa_family == AF_INET && transport_is_enabled() &&
           getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
           type == SOCK_STREAM && shim_is_mpi_code(caller);
}

/* Libraries listen on every interface even when configured to use one. */
EXPORT int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    sa_family_t family =
        policy.loopback && address.__sockaddr__ ? address.__sockaddr__->sa_family : AF_UNSPEC;

    if (family == AF_INET && length >= sizeof(struct sockaddr_in) &&
        address.__sockaddr_in__->sin_addr.s_addr == htonl(INADDR_ANY) &&
        shim_is_mpi_code(CALLER())) {
        struct sockaddr_in loopback = *address.__sockaddr_in__;

        loopback.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return get_libc()->bind(fd, (struct sockaddr *)&loopback, sizeof loopback);
    }
    if (family == AF_INET6 && length >= sizeof(struct sockaddr_in6) &&
        IN6_IS_ADDR_UNSPECIFIED(&address.__sockaddr_in6__->sin6_addr) &&
        shim_is_mpi_code(CALLER())) {
        struct sockaddr_in6 loopback = *address.__sockaddr_in6__;

        /* ::1 does not exist if IPv6 is disabled. */
        loopback.sin6_addr = in6addr_loopback;
        if (get_libc()->bind(fd, (struct sockaddr *)&loopback, sizeof loopback) == 0)
            return 0;
    }
    return get_libc()->bind(fd, address, length);
}

EXPORT int listen(int fd, int backlog)
{
    int result = get_libc()->listen(fd, backlog), saved_errno = errno;
    struct sockaddr_in address = {0};

    if (result == 0 && transport_is_enabled() && !transport_find_file(fd) &&
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0 &&
        is_mpi_tcp(fd, (struct sockaddr *)&address, CALLER())) {
        transport_lock();
        struct tracked_file *listener = transport_track_fd(fd, TRACKED_LISTENER);
        if (transport_uses_rings())
            handshake_open_listener(listener, address);
        transport_unlock();
    }
    errno = saved_errno;
    return result;
}

static void track_connection(int fd, struct ring *ring)
{
    transport_track_fd(fd, ring ? TRACKED_RING : TRACKED_SOCKET)->ring = ring;
}

EXPORT int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
    if (length < sizeof(struct sockaddr_in) || transport_find_file(fd) ||
        !is_mpi_tcp(fd, address.__sockaddr__, CALLER()))
        return get_libc()->connect(fd, address, length);
    transport_lock();
    struct ring *ring =
        transport_uses_rings() ? handshake_offer_ring(fd, *address.__sockaddr_in__) : NULL;
    track_connection(fd, ring);
    transport_unlock();

    int result = get_libc()->connect(fd, address, length), saved_errno = errno;
    /* A ring is writable immediately, which libraries interpret as connected. */
    if (result != 0 && errno != EINPROGRESS && errno != EINTR)
        transport_untrack_fd(fd);
    else if (result != 0 && ring)
        TEMP_FAILURE_RETRY(get_libc()->poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1));
    errno = saved_errno;
    return result;
}

static int track_accepted(int listener, int fd)
{
    if (fd < 0 || !transport_find_file(listener))
        return fd;
    transport_lock();
    if (transport_find_file(listener))
        track_connection(fd, handshake_accept_ring(transport_find_file(listener), fd));
    transport_unlock();
    return fd;
}

EXPORT int accept(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
    return track_accepted(fd, get_libc()->accept(fd, address, length));
}

EXPORT int accept4(int fd, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
    return track_accepted(fd, get_libc()->accept4(fd, address, length, flags));
}

EXPORT int shutdown(int fd, int how)
{
    if (how != SHUT_RD && transport_find_file(fd)) {
        transport_lock();
        if (transport_find_file(fd))
            transport_find_file(fd)->is_shut_down = true;
        transport_unlock();
    }
    return get_libc()->shutdown(fd, how);
}

EXPORT int close(int fd)
{
    transport_untrack_fd(fd);
    return get_libc()->close(fd);
}

EXPORT int dup2(int old_fd, int new_fd)
{
    if (old_fd != new_fd)
        transport_untrack_fd(new_fd);
    return get_libc()->dup2(old_fd, new_fd);
}
