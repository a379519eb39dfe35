/* Serves gdb's remote protocol for a session. */
#pragma once

#include "cli/gdb/session.h"

/* Accepts one connection, closes `listener`, and serves requests until gdb disconnects. */
void serve_gdb(struct session *session, int listener);
