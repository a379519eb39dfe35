/* mpi origin */
#pragma once

#include "cli/gdb/session.h"

/* Moves to the store that produced the value in move->range, or to the earliest known call. */
bool move_to_origin(struct session *session, const struct move *move);
