/* Sends supervisor messages. No descriptor stays open, since the program may close them all. */
#include "common/supervisor_message.h"

#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/settings.h"

socklen_t make_abstract_address(struct sockaddr_un *address, const char *name)
{
    size_t length = strnlen(name, sizeof address->sun_path - 1);

    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, name, length);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

bool is_peer_same_user(int fd, pid_t *pid)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid())
        return false;
    *pid = peer.pid;
    return true;
}

int supervisor_connect(const struct supervisor_message *message)
{
    const char *name = getenv(ENV_SUPERVISOR);
    struct sockaddr_un address;

    if (!name)
        return -1;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    socklen_t length = make_abstract_address(&address, name);

    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, length)) == 0 &&
        TEMP_FAILURE_RETRY(send(fd, message, sizeof *message, MSG_NOSIGNAL)) > 0)
        return fd;
    close(fd);
    return -1;
}

bool supervisor_query(const struct supervisor_message *message, bool *reply)
{
    int saved_errno = errno, fd = supervisor_connect(message);

    if (fd >= 0) {
        if (reply)
            TEMP_FAILURE_RETRY(recv(fd, reply, sizeof *reply, 0));
        close(fd);
    }
    errno = saved_errno;
    return fd >= 0;
}

bool supervisor_send(const struct supervisor_message *message)
{
    return supervisor_query(message, NULL);
}
