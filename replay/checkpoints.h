/* Creates, restores and evicts the checkpoints of a process that has `control`. */
#pragma once

#include "replay/process.h"

/* RRMPI_CHECKPOINT_MEMORY, or else a quarter of the memory that is available to this process. */
bool get_checkpoint_budget(uint64_t *budget, GError **error);

/*
 * The replay time until the next checkpoint is due: 0 if it is, and INFINITY if none will be.
 * `remaining_seconds` is the time to where the replay will stop, or INFINITY if that is unknown.
 */
double get_checkpoint_delay(const struct replay_process *process, double remaining_seconds);
/* An estimate of the replay time until process->goal_call, or INFINITY. */
double estimate_seconds_to_goal(struct replay_process *process);

/* Makes a checkpoint at process->position, where the process must be. rr may refuse. */
bool checkpoint_create(struct replay_process *process);
/* The results of these two are valid until the next checkpoint is created. */
const struct checkpoint *checkpoint_find_at(const struct replay_process *process,
                                            const struct position *position);
/* The latest that is known to precede `position`, or NULL at the start. */
const struct checkpoint *checkpoint_find_before(const struct replay_process *process,
                                                const struct position *position);
/* Also removes all breakpoints. */
bool checkpoint_restore(struct replay_process *process, const struct checkpoint *checkpoint,
                        GError **error);
