/*
 * gdb steps back over a line one instruction at a time, and reads little but the registers and the
 * stack after each. A preview answers from snapshots, and moves the replay only when it must.
 */
#pragma once

#include "replay/process.h"

struct preview {
    struct position *position; /* where gdb believes the replay to be; NULL if it is right */
    GArray *regions;
};

/* Steps thread `tid` back in the preview alone. Returns false if the replay has to do it. */
bool preview_step_back(struct preview *preview, struct replay_process *process,
                       const breakpoint_set *breakpoints, int tid);
/*
 * Returns a new reply to `packet`, for gdb's selected thread `tid`. Or else returns NULL, after
 * ending the preview if the reply depends on the position.
 */
char *preview_answer(struct preview *preview, struct replay_process *process, const char *packet,
                     int tid);
/* Moves the replay to the preview's position, if there is one. */
void preview_end(struct preview *preview, struct replay_process *process);
/* Ends the preview without moving the replay. Returns its position, for the caller to free, or
 * NULL. */
struct position *preview_take_position(struct preview *preview);
