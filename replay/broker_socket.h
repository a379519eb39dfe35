/* A temporary view of a rank's trace, whose trampolines connect to a socket of this process. */
#pragma once

#include "replay/target.h"

struct broker_socket {
    char *directory; /* the view, which also holds the socket */
    int listener;    /* does not block */
};

/* `sends` is as in struct trampoline_settings. Call broker_socket_close even after a failure. */
bool broker_socket_open(struct broker_socket *broker, const struct replay_target *target,
                        bool sends, GError **error);
void broker_socket_close(struct broker_socket *broker);
