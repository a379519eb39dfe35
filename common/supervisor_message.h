/* Messages from the shim to its rank's supervisor: one connection and one packet per message. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/differences.h"
#include "common/thread_stop.h"

enum supervisor_message_kind {
    SUPERVISOR_STARTED,    /* a recorded process is running its own code */
    SUPERVISOR_MPI,        /* text: the library; detail: the fabric */
    SUPERVISOR_READY,      /* MPI is initialised; reply: whether rr has a dedicated core */
    SUPERVISOR_STOPPED,    /* stop: sent by rr, which waits for the reply */
    SUPERVISOR_MAPPED,     /* address and fd (or -1) of a new mapping; text: the calling library */
    SUPERVISOR_OPENED,     /* device and inode of a file opened for writing */
    SUPERVISOR_UNSAFE,     /* text: why replay may diverge */
    SUPERVISOR_SEND_LOG,   /* reply: whether peers may rely on this process's replay */
    SUPERVISOR_FAILED,     /* text: why the shim terminated the process */
    SUPERVISOR_DIFFERS,    /* difference: from a native run, which the program has observed */
    SUPERVISOR_IOCTL,      /* the connection continues: see ioctl_proxy.h */
    SUPERVISOR_GPU_PROBED, /* a GPU was hidden from MPI, which the program may not observe */
};

struct supervisor_message {
    enum supervisor_message_kind kind;
    enum difference difference;
    int fd;
    uint64_t address, device, inode;
    char detail[16];
    char text[1000];
    struct thread_stop stop;
};

/* Returns false if there is no supervisor. */
bool supervisor_send(const struct supervisor_message *message);

/* Like supervisor_send, but blocks until the supervisor has handled `message` and sent `reply`. */
bool supervisor_query(const struct supervisor_message *message, bool *reply);

/* Sends `message`, and returns the open connection. Returns -1 if there is no supervisor. */
int supervisor_connect(const struct supervisor_message *message);

/* Sets `address` to `name` in the abstract socket namespace, and returns its length. */
socklen_t make_abstract_address(struct sockaddr_un *address, const char *name);

/* Whether the peer of Unix socket `fd` has this process's effective uid. If so, sets `pid`. */
bool is_peer_same_user(int fd, pid_t *pid);
