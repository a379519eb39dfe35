/* The loopback socket that a debugger connects to. */
#pragma once

/* Returns a listening socket, or exits. If `*port` is 0, it is set to a free port. */
int listen_on_loopback(int *port);
/* accept, for connections from this user only: a replay exposes all of a rank's memory. */
int accept_same_user(int listener);
