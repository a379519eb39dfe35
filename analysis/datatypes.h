/*
 * Type maps. A buffer's *packed offsets* number its data bytes in the order in which MPI transfers
 * them, so that equal offsets in a send buffer and a receive buffer are the same byte of a message.
 */
#pragma once

#include "analysis/analysis.h"

enum basic_class {
    BASIC_BYTES, /* MPI_BYTE, MPI_PACKED, or a datatype whose class is unknown */
    BASIC_CHARACTER,
    BASIC_LOGICAL,
    BASIC_SIGNED,
    BASIC_UNSIGNED,
    BASIC_FLOAT,
    BASIC_COMPLEX,
};

/* A pair such as MPI_DOUBLE_INT is decoded as two of these. */
struct basic_type {
    const char *name; /* "MPI_DOUBLE", interned so that == compares it; "" if it is unknown */
    enum basic_class value_class;
    int64_t size;
};

/* One data byte of a buffer. */
struct element {
    uint64_t address;
    int64_t offset; /* packed */
    const struct basic_type *type;
    int64_t byte_index; /* within its value of `type` */
    int64_t run_size; /* bytes of `type` from here on that are consecutive in memory; at least 1 */
};

/* Whether the functions below can decode `buffer`. Version 1 has no type maps of derived types. */
bool buffer_has_type_map(const struct buffer *buffer);

/* The only basic type in the datatype, or NULL if it has several or its type map is unknown. */
const struct basic_type *buffer_get_uniform_type(const struct buffer *buffer);

/* The number of data bytes. 0 for a negative count. */
int64_t buffer_get_size(const struct buffer *buffer);

/* Sets [`*low`, `*high`) to the addresses that the data spans. Needs no type map. False if empty.
 */
bool buffer_get_bounds(const struct buffer *buffer, uint64_t *low, uint64_t *high);

/*
 * These return false if `buffer` has no such data byte. To iterate over a buffer, add `run_size` to
 * `offset`. If a send buffer includes `address` more than once, the first occurrence is returned.
 */
bool buffer_find_offset(const struct buffer *buffer, int64_t offset, struct element *element);
bool buffer_find_address(const struct buffer *buffer, uint64_t address, struct element *element);
