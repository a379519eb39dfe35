/*
 * Each TCP listener has a Unix socket, named after its address, for the ring handshake. Before it
 * connects, a client offers a ring there, identified by the source port of its TCP connection.
 */
#include <arpa/inet.h>

#include "common/supervisor_message.h"
#include "shim/libc.h"
#include "shim/policy.h"
#include "shim/transport/transport.h"

/* The digit is the layout version of rings and doorbells. */
#define SOCKET_NAME "rrmpi/wire2/%u/%08x:%u"

static int create_unix_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

/* Builds the abstract name from the `listener` address and the `client` port (0 for a listener). */
static socklen_t format_socket_name(struct sockaddr_un *name, struct sockaddr_in listener,
                                    in_port_t client)
{
    char text[64];

    snprintf(text, sizeof text, SOCKET_NAME "<%u", geteuid(), listener.sin_addr.s_addr,
             listener.sin_port, client);
    return make_abstract_address(name, text);
}

struct sockaddr_in get_socket_address(int fd, bool peer)
{
    struct sockaddr_in address = {0};

    (peer ? getpeername : getsockname)(fd, (struct sockaddr *)&address,
                                       &(socklen_t){sizeof address});
    return address;
}

static bool is_local_address(struct in_addr address)
{
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ||
           address.s_addr == inet_addr(policy.address);
}

void handshake_open_listener(struct tracked_file *listener, struct sockaddr_in address)
{
    struct sockaddr_un name;

    if (address.sin_addr.s_addr == htonl(INADDR_ANY))
        address.sin_addr.s_addr = inet_addr(policy.address);
    socklen_t length = format_socket_name(&name, address, 0);
    listener->handshake_listener = create_unix_socket();
    if (get_libc()->bind(listener->handshake_listener, (struct sockaddr *)&name, length) != 0 ||
        get_libc()->listen(listener->handshake_listener, SOMAXCONN) != 0)
        handshake_close_listener(listener);
}

void handshake_close_listener(struct tracked_file *listener)
{
    if (listener->handshake_listener >= 0)
        get_libc()->close(listener->handshake_listener);
    listener->handshake_listener = -1;
    while (listener->offer_count)
        get_libc()->close(listener->offers[--listener->offer_count].handshake_fd);
    free(listener->offers);
    listener->offers = NULL;
}

struct ring *handshake_offer_ring(int fd, struct sockaddr_in peer)
{
    struct sockaddr_in local = get_socket_address(fd, false);
    struct sockaddr_un listener, client;

    if (!is_local_address(peer.sin_addr) ||
        (local.sin_addr.s_addr && !is_local_address(local.sin_addr)))
        return NULL;
    /* libfabric sets this option, which defers the choice of the source port until connect. */
    setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){0}, sizeof(int));
    if (!local.sin_port && get_libc()->bind(fd, (struct sockaddr *)&local, sizeof local) == 0)
        local = get_socket_address(fd, false);
    if (!local.sin_port)
        return NULL;
    socklen_t server_length = format_socket_name(&listener, peer, 0);
    socklen_t length = format_socket_name(&client, peer, local.sin_port);
    int handshake_fd = create_unix_socket();

    if (get_libc()->bind(handshake_fd, (struct sockaddr *)&client, length) == 0 &&
        get_libc()->connect(handshake_fd, (struct sockaddr *)&listener, server_length) == 0 &&
        is_peer_same_user(handshake_fd, &(pid_t){0}))
        return ring_open(handshake_fd, true);
    get_libc()->close(handshake_fd);
    return NULL;
}

static void accept_pending_offers(struct tracked_file *listener)
{
    for (;;) {
        struct sockaddr_un client = {0};
        int handshake_fd =
            get_libc()->accept4(listener->handshake_listener, (struct sockaddr *)&client,
                                &(socklen_t){sizeof client - 1}, SOCK_CLOEXEC);
        const char *port = strrchr(client.sun_path + 1, '<');

        if (handshake_fd < 0 && errno == EAGAIN)
            return;
        if (handshake_fd < 0 && errno != EINTR)
            shim_fail("cannot accept a connection from another rank: %m.");
        if (!port || !is_peer_same_user(handshake_fd, &(pid_t){0})) {
            get_libc()->close(handshake_fd);
            continue;
        }
        listener->offers = shim_realloc_array(listener->offers, listener->offer_count + 1,
                                              sizeof *listener->offers);
        listener->offers[listener->offer_count++] =
            (struct offer){handshake_fd, (in_port_t)strtoul(port + 1, NULL, 10)};
    }
}

struct ring *handshake_accept_ring(struct tracked_file *listener, int fd)
{
    struct sockaddr_in peer = get_socket_address(fd, true);

    if (listener->handshake_listener < 0 || !is_local_address(peer.sin_addr))
        return NULL;
    accept_pending_offers(listener);
    for (size_t i = listener->offer_count; i-- > 0;) {
        struct offer offer = listener->offers[i];

        if (offer.port != peer.sin_port)
            continue;
        listener->offers[i] = listener->offers[--listener->offer_count];
        /* A client whose offer failed has closed handshake_fd, and uses the TCP socket. */
        if (get_libc()->recv(offer.handshake_fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) <= 0) {
            get_libc()->close(offer.handshake_fd);
            return NULL;
        }
        struct ring *ring = ring_open(offer.handshake_fd, false);
        if (!ring)
            shim_fail("cannot share memory with another rank: %m.");
        return ring;
    }
    return NULL;
}
