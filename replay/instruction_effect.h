/* The data flow of one instruction: which of its inputs determine some bytes of its result. */
#pragma once

#include "replay/machine_code.h"

enum effect_kind {
    EFFECT_NONE, /* it does not write those bytes */
    EFFECT_COPY,
    EFFECT_CONSTANT,
    EFFECT_ARITHMETIC, /* in floating point; the sources are the operands of that lane */
    EFFECT_BITWISE,    /* any other computation */
    EFFECT_UNKNOWN,
};

enum { MAX_EFFECT_SOURCES = 3 };

struct effect {
    enum effect_kind kind;
    /* The first part of the queried location that has this effect. */
    size_t offset, size;
    struct value_location sources[MAX_EFFECT_SOURCES];
    int source_count;
};

/*
 * The process must be just before `instruction`. `value` is what `location` holds after it, and
 * identifies the source where that depends on a condition or on a vector of indices.
 */
struct effect get_effect(const struct machine_instruction *instruction,
                         struct value_location location, const struct value *value);

/* 4 or 8 for an SSE or AVX instruction that reads floating-point operands, and otherwise 0. */
size_t get_float_operand_size(const struct machine_instruction *instruction);
