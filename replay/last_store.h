/* Finds the last store to a memory range, or that its variable or allocation has had none. */
#pragma once

#include "replay/call_markers.h"
#include "replay/instruction_effect.h"

enum store_kind {
    STORE_NONE,
    STORE_INSTRUCTION,
    STORE_SYSTEM_CALL,
    STORE_NEW_MAPPING,
    STORE_NEW_FRAME,      /* the replay is at the entry of the function whose frame it is in */
    STORE_NEW_ALLOCATION, /* the replay is at the return from malloc */
};

struct last_store {
    enum store_kind kind;
    /* If false, this is the last change, and stores of the same value may have followed. */
    bool is_exact;
    /* For STORE_INSTRUCTION. The registers are valid for its operands. */
    struct machine_instruction instruction;
    struct effect effect;
    struct position *after; /* the caller frees it */
};

/*
 * Moves to the last store to `range` after `since`; with STORE_NONE it does not move. It is faster
 * with `accepts_last_change`.
 */
bool find_last_store(struct replay_process *process, struct memory_range range,
                     struct call_marker since, bool accepts_last_change, struct last_store *store,
                     GError **error);
