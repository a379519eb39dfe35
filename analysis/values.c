/* A long double holds every 64-bit integer exactly, so it represents all classes of number. */
#include "analysis/values.h"

enum { X87_SIZE = 10 };

bool advance_value_run(const struct buffer *buffer, int64_t size, struct value_run *run)
{
    int64_t offset = run->offset + run->count * run->value_size;
    struct element element = {.type = buffer_get_uniform_type(buffer), .run_size = size};

    if (offset >= size || (!element.type && !buffer_find_offset(buffer, offset, &element)))
        return false;
    const struct basic_type *type = element.type;
    int64_t run_size = MIN(element.run_size, size - offset);

    *run = (struct value_run){type, type->value_class, offset, .value_size = type->size};
    if (type->value_class == BASIC_COMPLEX && type->size % 2 == 0) {
        run->value_class = BASIC_FLOAT;
        run->value_size /= 2;
    }
    /* A receive of another datatype than was sent can end inside a value. */
    if (type->value_class == BASIC_BYTES || run_size < run->value_size) {
        run->value_class = BASIC_BYTES;
        run->value_size = 1;
    }
    run->count = run_size / run->value_size;
    run->significant_size =
        run->value_size == sizeof(long double) && strstr(type->name, "LONG_DOUBLE")
            ? X87_SIZE
            : run->value_size;
    return true;
}

bool decode_number(const struct value_run *run, const uint8_t *bytes, long double *number)
{
    size_t size = run->significant_size;
    union {
        uint64_t integer;
        float single;
        double real;
        long double extended;
        __float128 quadruple;
    } value = {.quadruple = 0};

    if (size > sizeof value || run->value_class == BASIC_BYTES)
        return false;
    memcpy(&value, bytes, size);
    if (run->value_class == BASIC_FLOAT) {
        *number = size == sizeof(float)    ? value.single
                  : size == sizeof(double) ? value.real
                  : size == X87_SIZE       ? value.extended
                                           : (long double)value.quadruple;
        return size >= sizeof(float);
    }
    if (size > sizeof value.integer)
        return false;
    int shift = 8 * (int)(sizeof value.integer - size);

    *number = run->value_class == BASIC_SIGNED
                  ? (long double)((int64_t)(value.integer << shift) >> shift)
                  : (long double)value.integer;
    return true;
}
