/* Both ends of the exchange: a request with the descriptor, a reply, then the changed bytes. */
#include "common/ioctl_proxy.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "common/supervisor_message.h"

/* A request's size bits do not bound its output. A Lustre layout is an extended attribute. */
enum { MAX_BUFFER_SIZE = 64 << 10, REQUEST_TIMEOUT_SECONDS = 2 };

struct request {
    uint64_t number, address;
};

struct reply {
    int result, error;
    size_t output_size;
};

/* Sends or receives `request` and the descriptor `fd`. */
static bool transfer_request(int connection, bool is_sending, struct request *request, int *fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)] = {0};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    struct iovec body = {request, sizeof *request};
    struct msghdr packet = {.msg_iov = &body,
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof control};

    *rights = (struct cmsghdr){CMSG_LEN(sizeof *fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fd, sizeof *fd);
    ssize_t size = TEMP_FAILURE_RETRY(is_sending ? sendmsg(connection, &packet, MSG_NOSIGNAL)
                                                 : recvmsg(connection, &packet, MSG_CMSG_CLOEXEC));

    memcpy(fd, CMSG_DATA(rights), sizeof *fd);
    return size == sizeof *request;
}

bool ioctl_proxy_call(int fd, unsigned request, void *buffer, int *result)
{
    int saved_errno = errno;
    int connection = supervisor_connect(&(struct supervisor_message){.kind = SUPERVISOR_IOCTL});
    struct reply reply;

    if (connection < 0)
        return false;
    bool has_reply =
        transfer_request(connection, true, &(struct request){request, (uintptr_t)buffer}, &fd) &&
        TEMP_FAILURE_RETRY(recv(connection, &reply, sizeof reply, 0)) == sizeof reply;

    if (has_reply && reply.output_size &&
        TEMP_FAILURE_RETRY(recv(connection, buffer, reply.output_size, 0)) < 0)
        reply = (struct reply){-1, EFAULT, 0};
    close(connection);
    if (has_reply) {
        *result = reply.result;
        errno = reply.result < 0 ? reply.error : saved_errno;
    }
    return has_reply;
}

/* Reads up to MAX_BUFFER_SIZE bytes, or to the end of mapped memory. Returns their count. */
static size_t read_buffer(pid_t pid, uint64_t address, char *buffer)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = pread(fd, buffer, MAX_BUFFER_SIZE, (off_t)address);

    close(fd);
    return size > 0 ? size : 0;
}

void ioctl_proxy_serve(int connection, pid_t pid)
{
    static char input[MAX_BUFFER_SIZE], output[MAX_BUFFER_SIZE];
    struct timeval timeout = {.tv_sec = REQUEST_TIMEOUT_SECONDS};
    struct request request;
    struct reply reply;
    int fd = -1;

    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    if (!transfer_request(connection, false, &request, &fd))
        return;
    size_t size = read_buffer(pid, request.address, input);

    memcpy(output, input, sizeof output);
    reply.result = ioctl(fd, request.number, size ? output : NULL);
    reply.error = errno;
    close(fd);
    /* The bytes after the last changed one may belong to other objects. */
    while (size && output[size - 1] == input[size - 1])
        size--;
    reply.output_size = size;
    if (send(connection, &reply, sizeof reply, MSG_NOSIGNAL) > 0 && size)
        send(connection, output, size, MSG_NOSIGNAL);
}
