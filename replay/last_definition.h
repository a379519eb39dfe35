/* Finds the instruction that last wrote a register. */
#pragma once

#include "replay/process.h"

struct definition {
    bool is_found;
    bool is_in_caller; /* the register was an argument of the function that the search began in */
};

/* Moves to just before that instruction of the stopped thread. */
bool find_last_definition(struct replay_process *process, int register_index,
                          struct definition *definition, GError **error);

/* Moves to before the stopped thread's previous instruction. */
bool step_backwards(struct replay_process *process, GError **error);
/* Continues until the stopped thread next arrives at `address`. */
bool run_thread_to_address(struct replay_process *process, uint64_t address, GError **error);
/* replay_find_last_hit, for the stopped thread's hits of code breakpoints. */
bool find_last_thread_hit(struct replay_process *process, const breakpoint_set *breakpoints,
                          bool *is_found, GError **error);
#define add_code_breakpoint(set, address, conditions)                                              \
    breakpoint_set_add(set, (struct breakpoint){BREAK_SOFTWARE, {address, 1}, conditions})
