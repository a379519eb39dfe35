/*
 * A probe is a breakpoint that runs at native speed: a jump to generated code, which evaluates the
 * conditions, counts the hits, and traps only at a given one. Counterless replay does not notice
 * the extra branches. A probe exists only during one resumption, which must not leave its event.
 */
#pragma once

#include "replay/probe_code.h"

struct probe {
    uint64_t address;
    struct probe_counter counters[PROBE_COUNTER_COUNT];
    bool is_last; /* no other probe has counted a SEARCH_COUNTER hit after this one's last */
    /* Private to probe.c: */
    struct instruction instruction;
    struct code code;
    uint8_t jump[2 * JUMP_LENGTH];
    uint64_t trap_address, conditions_address;
};

/* The instruction at `address`, without breakpoints. It is unsupported if it is not readable. */
struct instruction replay_read_instruction(struct replay_process *process, uint64_t address);

bool probe_is_possible(struct replay_process *process, uint64_t address);
/* The address of the page in which probes keep their data, or 0. */
uint64_t get_probe_data_address(struct replay_process *process);

/*
 * Patches the process for an array of struct probe. Replaces their breakpoints in `set`.
 * An impossible probe is removed from `probes`, and stays in `set` as an ordinary breakpoint.
 */
void probes_install(struct replay_process *process, GArray *probes, breakpoint_set *set);
/* After the stop: removes the patches and sets the results. Fails if a probe's code has faulted. */
bool probes_remove(struct replay_process *process, GArray *probes);
