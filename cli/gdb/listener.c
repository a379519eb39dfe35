/* Listens on 127.0.0.1, and authenticates peers by their user ID. */
#include "cli/gdb/listener.h"

#include <unistd.h>

#include "cli/cli.h"
#include "common/tcp_peer.h"
#include "replay/rsp_connection.h"

int listen_on_loopback(int *port)
{
    struct sockaddr_in address = make_loopback_address(*port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, &address, sizeof address) != 0 || listen(fd, 1) != 0 ||
        getsockname(fd, &address, &(socklen_t){sizeof address}) != 0)
        die("cannot listen on 127.0.0.1:%d: %m.", *port);
    *port = ntohs(address.sin_port);
    return fd;
}

int accept_same_user(int listener)
{
    int fd;

    while ((fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0 && !is_tcp_peer_same_user(fd)) {
        print_message("refused a connection from another user.");
        close(fd);
    }
    return fd;
}
