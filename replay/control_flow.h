/*
 * Finds the instructions that can run shortly before another. These are only hints for where to put
 * breakpoints: a search is slower without them, but has the same result.
 */
#pragma once

#include "replay/process.h"

/* The function that contains `address`, or an empty range. */
struct memory_range find_function(struct replay_process *process, uint64_t address);

/*
 * Adds breakpoints on the ways into the straight-line code that ends at `pc`. `return_address` is
 * the word at the stack pointer, which is used if `pc` starts a function.
 */
void add_predecessors(struct replay_process *process, uint64_t pc, uint64_t return_address,
                      breakpoint_set *set);
/* Adds breakpoints on the returns and tail calls of the function that contains `address`. */
void add_function_exits(struct replay_process *process, uint64_t address, breakpoint_set *set);
