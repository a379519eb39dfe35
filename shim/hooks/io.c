/* Hooks for reads and writes. On tracked sockets, all are handled as recvmsg or sendmsg. */
#include "shim/ch4/ch4.h"
#include "shim/libc.h"
#include "shim/pmpi/journal.h"
#include "shim/pmpi/output.h"
#include "shim/transport/transport.h"
#include "shim/wait/wait.h"

static bool socket_has_event(int fd)
{
    return get_libc()->poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) > 0;
}

/* Transfers without blocking. Returns 0 when complete, else an errno: EAGAIN to wait and retry. */
typedef int transfer_function(struct tracked_file *file, struct buffers *buffers, int flags);

static int try_read(struct tracked_file *file, struct buffers *buffers, int flags)
{
    size_t before = buffers->transferred;

    ring_read(file->ring, buffers, flags & MSG_PEEK);
    if (!buffers->remaining ||
        (buffers->transferred && (flags & (MSG_WAITALL | MSG_PEEK)) != MSG_WAITALL))
        return 0;
    if (buffers->transferred > before || !socket_has_event(file->fd))
        return EAGAIN;
    ssize_t received = transport_discard_probes(file->fd);
    int error = received > 0 ? EAGAIN : received < 0 ? errno : 0;

    file->is_shut_down |= error != EAGAIN;
    ring_refresh(file->ring); /* deliver the peer's last bytes before end of stream */
    return ring_count_readable(file->ring) ? try_read(file, buffers, flags) : error;
}

static int try_write(struct tracked_file *file, struct buffers *buffers, int flags)
{
    if ((file->is_shut_down || (file->is_stalled && socket_has_event(file->fd))) &&
        transport_send_probe(file->fd, flags) < 0 && errno != EAGAIN)
        return errno;
    ring_write(file->ring, buffers);
    file->is_stalled = !ring_count_writable(file->ring);
    return buffers->remaining ? EAGAIN : 0;
}

static ssize_t transfer_with_retries(int fd, struct buffers *buffers, int flags,
                                     transfer_function *try_transfer)
{
    int saved_errno = errno, error;

    for (;;) {
        transport_lock();
        struct tracked_file *file = transport_find_file(fd);
        error = file && (file->ring || file->may_omit) ? try_transfer(file, buffers, flags) : EBADF;
        transport_unlock();
        if (error != EAGAIN)
            break;
        bool blocks = !(flags & MSG_DONTWAIT) && !(fcntl(fd, F_GETFL) & O_NONBLOCK);
        struct pollfd polled = {fd, try_transfer == try_read ? POLLIN : POLLOUT, 0};
        if (blocks || (!buffers->transferred && wait_is_spinning()))
            readiness_poll(&polled, 1, blocks ? -1 : 0); /* timeout 0 only applies the backoff */
        if (!blocks)
            break;
    }
    errno = error && !buffers->transferred ? error : saved_errno;
    return error && !buffers->transferred ? -1 : (ssize_t)buffers->transferred;
}

static ssize_t transfer_message(int fd, struct msghdr *message, int flags, bool sending)
{
    struct buffers buffers = buffers_init(message->msg_iov, message->msg_iovlen);
    ssize_t result;

    if (sending)
        chaos_inject_delay();
    transport_lock();
    const struct tracked_file *file = transport_find_file(fd);
    bool has_ring = file && file->ring, may_omit = file && file->may_omit;
    transport_unlock();
    if (has_ring)
        result = transfer_with_retries(fd, &buffers, flags, sending ? try_write : try_read);
    else if (sending && may_omit)
        result = transfer_with_retries(fd, &buffers, flags, socket_stream_send);
    else if (sending)
        result = get_libc()->sendmsg(fd, message, flags);
    else
        result = remote_receive(fd, message, &buffers, flags);
    if (result > 0 && may_omit && !sending && !(flags & MSG_PEEK))
        socket_stream_count_received(fd, result);
    if (result > 0)
        wait_note_progress();
    return result;
}

static ssize_t transfer_vector(int fd, const struct iovec *vector, size_t count, int flags,
                               bool sending)
{
    struct msghdr message = {.msg_iov = (struct iovec *)vector, .msg_iovlen = count};

    return transfer_message(fd, &message, flags, sending);
}

static ssize_t transfer_buffer(int fd, const void *buffer, size_t size, int flags, bool sending)
{
    return transfer_vector(fd, &(struct iovec){(void *)buffer, size}, 1, flags, sending);
}

EXPORT ssize_t read(int fd, void *buffer, size_t size)
{
    if (transport_find_file(fd))
        return transfer_buffer(fd, buffer, size, 0, false);
    return pmi_is_intercepted(fd) ? pmi_read(fd, buffer, size) : get_libc()->read(fd, buffer, size);
}

EXPORT ssize_t readv(int fd, const struct iovec *vector, int count)
{
    return transport_find_file(fd) ? transfer_vector(fd, vector, count, 0, false)
                                   : get_libc()->readv(fd, vector, count);
}

EXPORT ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    return transport_find_file(fd) ? transfer_buffer(fd, buffer, size, flags, false)
                                   : get_libc()->recv(fd, buffer, size, flags);
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    if (!transport_find_file(fd) || flags & MSG_ERRQUEUE)
        return get_libc()->recvmsg(fd, message, flags);
    message->msg_namelen = message->msg_controllen = message->msg_flags = 0;
    return transfer_message(fd, message, flags, false);
}

EXPORT ssize_t write(int fd, const void *buffer, size_t size)
{
    journal_detect_pmi_abort(fd, buffer, size);
    if (transport_find_file(fd))
        return transfer_buffer(fd, buffer, size, 0, true);
    return fd == STDOUT_FILENO || fd == STDERR_FILENO ? output_write(fd, buffer, size)
                                                      : get_libc()->write(fd, buffer, size);
}

EXPORT ssize_t writev(int fd, const struct iovec *vector, int count)
{
    return transport_find_file(fd) ? transfer_vector(fd, vector, count, 0, true)
                                   : get_libc()->writev(fd, vector, count);
}

EXPORT ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
    return transport_find_file(fd) ? transfer_buffer(fd, buffer, size, flags, true)
                                   : get_libc()->send(fd, buffer, size, flags);
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return transport_find_file(fd) ? transfer_message(fd, (struct msghdr *)message, flags, true)
                                   : get_libc()->sendmsg(fd, message, flags);
}

/* The _FORTIFY_SOURCE variants, called when the compiler knows the buffer's `capacity`. */
EXPORT ssize_t __read_chk(int fd, void *buffer, size_t size, size_t capacity);
EXPORT ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t capacity, int flags);

ssize_t __read_chk(int fd, void *buffer, size_t size, size_t capacity)
{
    return size <= capacity ? read(fd, buffer, size) : NEXT(__read_chk)(fd, buffer, size, capacity);
}

ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t capacity, int flags)
{
    return size <= capacity ? recv(fd, buffer, size, flags)
                            : NEXT(__recv_chk)(fd, buffer, size, capacity, flags);
}
