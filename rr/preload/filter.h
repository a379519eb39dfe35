/*
 * A filter is code in the replayed process that compares a few registers and words each time one
 * instruction is reached, and traps only if all are equal. A jump replaces that instruction.
 */
#pragma once

#include "common/position_format.h"
#include "rr/preload/tracee.h"

enum { MAX_CONDITIONS = 48, FILTER_MAPPING_SIZE = 3 * PAGE_SIZE, GENERAL_REGISTER_COUNT = 16 };

struct condition {
    enum { IN_GENERAL_REGISTER, IN_XMM, IN_MEMORY } location;
    uint64_t index; /* the register's encoding, the index of a word in `xmm`, or an address */
    uint64_t value;
};

struct filter {
    struct instruction instruction;
    struct code jump; /* no longer than the instruction */
    struct code code;
    uint64_t mapping;           /* FILTER_MAPPING_SIZE bytes that contain `code` and its data */
    uint64_t trap_end;          /* rip after the filter has trapped */
    uint64_t relocated_address; /* of the instruction's copy */
    struct condition conditions[MAX_CONDITIONS];
    size_t condition_count;
};

/* Finds free addresses for a filter at filter->instruction. Returns false if there are none. */
bool filter_place(struct filter *filter, const struct address_space *space);

/* Makes `condition` the first to be tested. */
void filter_add_condition(struct filter *filter, struct condition condition);

/* Generates filter->code from the conditions. */
void filter_generate(struct filter *filter);

/* Converts the registers of a thread that stopped inside the filter to those of the program. */
void filter_leave(const struct filter *filter, pid_t thread, struct user_regs_struct *registers);
