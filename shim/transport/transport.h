/*
 * The transport implements the socket calls of an MPI library's TCP code. When both ends of a
 * connection are ranks on this host, data goes through a ring, and the socket only signals end of
 * stream. Descriptors that MPI does not own are not tracked, and calls on them go to libc.
 */
#pragma once

#include <netinet/in.h>
#include <sys/queue.h>

#include "shim/libc.h"
#include "shim/transport/ring.h"

enum tracked_kind { TRACKED_LISTENER, TRACKED_SOCKET, TRACKED_RING, TRACKED_EPOLL };

struct tracked_file {
    enum tracked_kind kind;
    int fd;
    ino_t inode;
    LIST_ENTRY(tracked_file) link;

    /* TRACKED_LISTENER: the Unix socket (or -1), and offers not yet matched to a connection */
    int handshake_listener;
    struct offer {
        int handshake_fd;
        in_port_t port;
    } * offers;
    size_t offer_count;

    /* TRACKED_RING */
    struct ring *ring;
    bool is_shut_down; /* the socket reached end of stream, or was shut down for writing */
    bool is_stalled;   /* the last write left the ring full */

    /* TRACKED_SOCKET: bytes received before the library requested them */
    struct read_ahead_buffer *read_ahead;
    bool may_omit; /* the streams are in use: see socket_stream.c */
    struct stream_cursor sent, received;

    /* TRACKED_EPOLL: the members whose readiness the kernel may not know */
    struct epoll_member {
        int fd;
        struct epoll_event event;
    } * members;
    size_t member_count, scan_start;
};

extern LIST_HEAD(tracked_files, tracked_file) tracked_files;

/* Whether MPI's sockets are tracked, and whether local connections may use rings. */
bool transport_is_enabled(void);
bool transport_uses_rings(void);

/* Whether this process inherited its tracked descriptors through fork. */
bool transport_is_inherited(void);

/* Whether any tracked connection has no ring. */
bool transport_has_sockets(void);

/* One lock protects all transport state. No thread blocks while holding it. */
void transport_lock(void);
void transport_unlock(void);

/* Wakes the threads of this process that sleep in poll or epoll_wait. Takes the lock. */
void transport_wake_sleepers(void);

/* Returns the entry for `fd`, or NULL. Without the lock, only comparing it with NULL is safe. */
struct tracked_file *transport_find_file(int fd);

/* The first requires the lock. The second takes it, and must be called before closing `fd`. */
struct tracked_file *transport_track_fd(int fd, enum tracked_kind kind);
void transport_untrack_fd(int fd);

/* handshake.c: sets up a ring between the two ends of a TCP connection. */
void handshake_open_listener(struct tracked_file *listener, struct sockaddr_in address);
void handshake_close_listener(struct tracked_file *listener);
struct ring *handshake_offer_ring(int fd, struct sockaddr_in peer);
struct ring *handshake_accept_ring(struct tracked_file *listener, int fd);

/* The local address of `fd`, or that of its peer. Zeroed if there is none. */
struct sockaddr_in get_socket_address(int fd, bool peer);

/* socket_stream.c. The second requires the lock, never blocks, and returns 0 or an errno. */
bool socket_stream_is_enabled(void);
int socket_stream_send(struct tracked_file *file, struct buffers *buffers, int flags);
void socket_stream_count_received(int fd, size_t size);

/* remote.c: recvmsg, for a connection that has no ring. */
ssize_t remote_receive(int fd, struct msghdr *message, struct buffers *buffers, int flags);
void remote_free_buffer(struct tracked_file *file);
void remote_share_buffers(void);

/* readiness.c: poll and epoll for tracked descriptors. The last two require the lock. */
int readiness_poll(struct pollfd *polled, nfds_t count, int timeout);
int readiness_epoll_wait(int fd, struct epoll_event *events, int max_events, int timeout);
int readiness_epoll_ctl(int epoll_fd, int operation, int fd, struct epoll_event *event);
void readiness_remove_member(struct tracked_file *epoll, int fd);

/* A probe is a byte sent to detect a closed connection. These return as send and recv do. */
ssize_t transport_send_probe(int fd, int flags);
ssize_t transport_discard_probes(int fd);
