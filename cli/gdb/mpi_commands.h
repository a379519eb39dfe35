/* The `mpi` commands, which gdb sends as `monitor` requests. */
#pragma once

#include "cli/gdb/session.h"

/*
 * Returns a new JSON string. "lines" and "error" are for the user, and "rank" is the current rank.
 * "resume" is the gdb command that performs the pending move; "monitor arrived" then gets its
 * result. "frame" is the return address of the active call, and "stored" means that the previous
 * instruction stored the value that `mpi origin` traced. "sources", "libraries" and "root" are
 * search directories for gdb, or null. "result" answers a request that inspection.h describes.
 */
char *handle_monitor_request(struct session *session, char *request);

void perform_pending_move(struct session *session);
