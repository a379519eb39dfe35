/* Where a variable is at one instruction, from DWARF: what gdb knows, but does not export. */
#pragma once

#include "replay/process.h"
#include "support/json.h"

struct variable_query {
    uint64_t pc;
    const char *name;
    int line;              /* of its declaration, which tells variables of one name apart */
    const json_t *members; /* the names of the nested members to describe instead; may be empty */
};

/*
 * Returns a new object, or NULL if there is no single such variable. An expression is an array of
 * [opcode, operand, operand], or null if it is unknown. A typed operation has a fourth element,
 * [size, encoding]. It has the expressions "location" (of the
 * variable), "frame_base" and "cfa". An array has "dimensions", each with the expressions "lower",
 * "upper" and "stride", and "data_location". These are absent if DWARF omits them.
 */
json_t *describe_variable(struct replay_process *process, const struct variable_query *query);
