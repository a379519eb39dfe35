/*
 * Moves a replay: forwards to a breakpoint, or in either direction to a position. After an
 * interrupt these fail, and the replay is at some position on the way.
 */
#pragma once

#include "replay/process.h"

/*
 * Runs forwards until a hit of `breakpoints`, a signal, the end of a step or of the recording, and
 * sets process->stop. A breakpoint at the current instruction is stepped over.
 */
bool replay_run(struct replay_process *process, const breakpoint_set *breakpoints,
                const struct resume_request *request, GError **error);
/* replay_run with RESUME_CONTINUE. Also fails at the end of the recording. */
bool replay_continue(struct replay_process *process, const breakpoint_set *breakpoints,
                     GError **error);

/* A new reference to the current position, or NULL if the replay cannot return to it. */
struct position *replay_save_position(struct replay_process *process);
/* `position` must have been saved from this process. */
bool replay_go_to(struct replay_process *process, struct position *position, GError **error);

/* For a process that `has_missed_final_kill`: a new one, at the start of the kill's event. */
struct replay_process *replay_start_before_final_kill(const struct replay_process *failed,
                                                      GError **error);

/* Goes back, as little as is cheap, to before MPI call `call` began. 0 is the program's start. */
bool replay_rewind(struct replay_process *process, uint32_t call, GError **error);
