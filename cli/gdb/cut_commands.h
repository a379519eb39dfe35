/* The requests behind `mpi all` and `mpi rank R now`, which rrmpi_all.py sends. */
#pragma once

#include "cli/gdb/session.h"

/* Finds the cut at the current position. Returns the other ranks, as a JSON array of batches. */
json_t *begin_cut(struct session *session);
/* These two schedule a move. The first only replays a batch's ranks up to the cut, in parallel. */
void schedule_batch_replay(struct session *session, size_t batch_index);
void schedule_move_to_cut(struct session *session, int rank);
/* Removes the moves since begin_cut from the history of `mpi back`. */
void discard_cut_history(struct session *session);
