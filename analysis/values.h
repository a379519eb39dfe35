/* Iterates over the basic values in a message's packed bytes, and decodes them. */
#pragma once

#include "analysis/datatypes.h"

/* Consecutive values of one type. A complex number is two values of class BASIC_FLOAT. */
struct value_run {
    const struct basic_type *type;
    enum basic_class value_class;
    int64_t offset, count;
    int64_t value_size;       /* 1 for BASIC_BYTES */
    int64_t significant_size; /* less than `value_size` for a long double, which has padding */
};

/*
 * Advances `run`, which starts zeroed, within the first `size` packed bytes of `buffer`. Returns
 * false after the last run.
 */
bool advance_value_run(const struct buffer *buffer, int64_t size, struct value_run *run);

/* Decodes the value of `run` at `bytes`. Returns false unless it is a number of a known format. */
bool decode_number(const struct value_run *run, const uint8_t *bytes, long double *number);
