/* RRMPI_BARRIER=socket: the ranks of a node exchange data through local rank 0. All data is
 * received by system calls, which rr records, and every wait blocks in the kernel. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "noshm_hub.h"

#include "noshm_error.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static bool send_all(int fd, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = send(fd, (const char *)data + done, length - done, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool receive_all(int fd, void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = recv(fd, (char *)data + done, length - done, 0);
        if (count == 0)
            errno = ECONNRESET;
        if (count <= 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

/* An abstract socket has no file permissions: any user on the node can connect to it. */
static bool has_expected_uid(const struct noshm_hub *hub, int fd)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == hub->user;
}

static const char *abort_hub(struct noshm_hub *hub, const char *error)
{
    noshm_hub_close(hub);
    return error;
}

static const char *report_lost_peer(struct noshm_hub *hub, int peer)
{
    return abort_hub(hub,
                     noshm_errorf("lost local rank %d during start-up (%s): it exited or failed",
                                  peer, strerror(errno)));
}

void noshm_hub_init(struct noshm_hub *hub, int rank, int size, int *sockets)
{
    *hub = (struct noshm_hub){.rank = rank, .size = size, .user = geteuid(), .sockets = sockets};
    for (int i = 0; i < size; i++)
        sockets[i] = -1;
}

const char *noshm_hub_listen(struct noshm_hub *hub, struct noshm_hub_name *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t length = sizeof address;
    int fd = hub->sockets[0] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    /* Given only the family, the kernel picks an unused name: a NUL and five hex digits. */
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address.sun_family) != 0 ||
        listen(fd, hub->size) != 0 || getsockname(fd, (struct sockaddr *)&address, &length) != 0)
        return abort_hub(hub, noshm_errorf("cannot open the start-up socket: %s", strerror(errno)));
    memcpy(name->text, address.sun_path + 1, sizeof name->text);
    return NULL;
}

const char *noshm_hub_accept(struct noshm_hub *hub)
{
    for (int connected_count = 1; connected_count < hub->size;) {
        int fd = accept4(hub->sockets[0], NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0 && errno == EINTR)
            continue;
        if (fd < 0)
            return abort_hub(hub, noshm_errorf("cannot accept a local rank: %s", strerror(errno)));
        if (!has_expected_uid(hub, fd)) {
            close(fd);
            continue;
        }
        int peer;
        if (!receive_all(fd, &peer, sizeof peer) || peer < 1 || peer >= hub->size ||
            hub->sockets[peer] >= 0) {
            close(fd);
            return abort_hub(hub, "a process connected to the start-up socket, then exited or sent "
                                  "a wrong local rank");
        }
        hub->sockets[peer] = fd;
        connected_count++;
    }
    close(hub->sockets[0]);
    hub->sockets[0] = -1;
    return NULL;
}

const char *noshm_hub_connect(struct noshm_hub *hub, const struct noshm_hub_name *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t name_length = strnlen(name->text, sizeof name->text);
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + name_length);
    memcpy(address.sun_path + 1, name->text, name_length);

    int fd = hub->sockets[0] = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, length)) != 0)
        return abort_hub(hub, noshm_errorf("cannot reach local rank 0 (%s): it exited, or is in "
                                           "another network namespace and needs RRMPI_BARRIER=pmi",
                                           strerror(errno)));
    if (!has_expected_uid(hub, fd))
        return abort_hub(hub, "the start-up socket belongs to another user");
    return send_all(fd, &hub->rank, sizeof hub->rank) ? NULL : report_lost_peer(hub, 0);
}

/* Sends or receives the slice of rank `owner`. A marker byte precedes it, as it may be empty. */
static bool transfer_slice(struct noshm_hub *hub, int owner, char *table, size_t slice_size,
                           size_t total)
{
    size_t start = MIN((size_t)owner * slice_size, total);
    size_t length = MIN(slice_size, total - start);
    char marker = 0;

    if (owner == hub->rank)
        return send_all(hub->sockets[0], &marker, 1) &&
               send_all(hub->sockets[0], table + start, length);
    return receive_all(hub->sockets[owner], &marker, 1) &&
           receive_all(hub->sockets[owner], table + start, length);
}

const char *noshm_hub_allgather(struct noshm_hub *hub, void *table, size_t slice_size, size_t total)
{
    if (hub->rank != 0) {
        bool done = transfer_slice(hub, hub->rank, table, slice_size, total) &&
                    receive_all(hub->sockets[0], table, total);
        return done ? NULL : report_lost_peer(hub, 0);
    }
    for (int peer = 1; peer < hub->size; peer++)
        if (!transfer_slice(hub, peer, table, slice_size, total))
            return report_lost_peer(hub, peer);
    for (int peer = 1; peer < hub->size; peer++)
        if (!send_all(hub->sockets[peer], table, total))
            return report_lost_peer(hub, peer);
    return NULL;
}

void noshm_hub_close(struct noshm_hub *hub)
{
    for (int i = 0; i < hub->size; i++) {
        if (hub->sockets[i] >= 0)
            close(hub->sockets[i]);
        hub->sockets[i] = -1;
    }
}
