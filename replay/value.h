/* A value of a replayed process, and its location in memory or in a register. */
#pragma once

#include "replay/position.h"

/* The size that two debug registers cover. Returning to a position can need the other two. */
enum { MAX_WATCH_SIZE = 16 };
/* The general registers come first, in DWARF order. */
enum { NO_REGISTER = -1, FIRST_VECTOR_REGISTER = 16 };

struct value_location {
    int register_index; /* NO_REGISTER for memory */
    uint64_t address;   /* or the byte offset in the register */
    size_t size;
};

#define make_memory_location(range)                                                                \
    ((struct value_location){NO_REGISTER, (range).address, (range).size})
#define is_in_memory(location) ((location).register_index == NO_REGISTER)

struct value {
    uint8_t bytes[MAX_WATCH_SIZE];
    size_t size;
};

#define value_equals(left, right)                                                                  \
    ((left)->size == (right)->size && memcmp((left)->bytes, (right)->bytes, (left)->size) == 0)

/* Decodes a float or a double. Any other `size` gives 0. */
static inline double decode_float(const void *bytes, size_t size)
{
    float single;
    double result = 0;

    if (size == sizeof result)
        memcpy(&result, bytes, size);
    else if (size == sizeof single && memcpy(&single, bytes, size))
        result = single;
    return result;
}

#define value_to_double(value) decode_float((value)->bytes, (value)->size)
