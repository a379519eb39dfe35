/* A floating-point instruction or a call of the math library, with the values of its operands. */
#pragma once

#include "analysis/analysis.h"
#include "replay/value.h"

enum { MAX_OPERATION_OPERANDS = 3 };

struct operation {
    const char *name; /* a mnemonic such as "divsd", or a function such as "log" */
    bool is_function;
    struct value operands[MAX_OPERATION_OPERANDS]; /* in the instruction's order */
    struct value_location locations[MAX_OPERATION_OPERANDS];
    int operand_count;
    struct value result; /* of size 0 if the instruction trapped */
    int rank;
    struct stack stack;
};

struct replay_process;

/*
 * If the stopped thread is inside the math library, moves back to the call of it, and describes
 * that in `operation`, whose `result` must be set. Otherwise leaves `operation` unchanged.
 */
bool find_math_call(struct replay_process *process, struct operation *operation, GError **error);

/* The index of the operand that a non-finite result has inherited, or -1 if it is new. */
int find_non_finite_operand(const struct operation *operation, bool is_arithmetic);
