/* In replay, compares a stopped thread with a position's fingerprint. */
#pragma once

#include "rr/preload/filter.h"
#include "rr/preload/position.h"

struct comparison {
    pid_t thread;
    struct position *position;
    struct filter *filter;    /* if not NULL, gets a condition that rejects a differing thread */
    uint64_t differing_block; /* set to a block's address if nothing but blocks differ */
};

bool position_matches(struct comparison *comparison, const struct user_regs_struct *registers);
