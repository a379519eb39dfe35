/* Generates the machine code of a probe: see probe.h. */
#pragma once

#include <sys/user.h>

#include "common/instruction.h"
#include "replay/condition.h"

enum { MAX_PROBES = 32, MAX_READABLE_RANGES = 150 };

/* One address can both lead to a position and be searched for, with different conditions. */
enum { POSITION_COUNTER, SEARCH_COUNTER, PROBE_COUNTER_COUNT };

struct probe_counter {
    GQuark conditions;
    uint64_t limit;      /* the number of the hit that stops the replay; 0 if it is not used */
    uint64_t pass_count; /* the hits that did not stop it */
};

/* The page that all probes share. Its address is below 2 GiB. */
struct probe_data {
    uint64_t rax, flags, rcx, rdx, rsp; /* the program's */
    uint64_t last_index;                /* of the probe that last counted a SEARCH_COUNTER hit */
    uint64_t pending; /* 1 for a POSITION_COUNTER hit, which counts unless the other traps */
    uint64_t remaining[MAX_PROBES][PROBE_COUNTER_COUNT]; /* it traps instead of reaching 0 */
    uint64_t stack[128];
    /* What a condition may load 8 bytes from, ending with zeros. Other addresses trap. */
    struct {
        uint64_t first, last;
    } readable[MAX_READABLE_RANGES + 1];
};
_Static_assert(sizeof(struct probe_data) <= PAGE_SIZE, "probe_data must fit in one page");

/*
 * Fills `code`, which replaces `instruction`. To trap, it restores all registers and reaches the
 * returned address, which has a jump back to `instruction`. Returns 0 if it cannot be generated.
 * The conditions' loads are at and above `*conditions_address`, and the instruction is below it.
 */
uint64_t generate_probe(struct code *code, const struct instruction *instruction,
                        const struct probe_counter *counters, uint64_t data_address, unsigned index,
                        uint64_t *conditions_address);
