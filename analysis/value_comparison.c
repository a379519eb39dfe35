/* Padding is not in a type map. Pointers are recognised by the mappings that the traces list. */
#include "analysis/value_comparison.h"

#include <math.h>

#include "rr/maps.h"

struct address_range {
    uint64_t start, end;
};

static bool add_mapped_range(const struct map *map, void *ranges, G_GNUC_UNUSED GError **error)
{
    struct address_range range = {capnp_get(map->fields, MAP_START),
                                  capnp_get(map->fields, MAP_END)};

    return g_array_append_val(ranges, range);
}

static int compare_ranges(const void *left, const void *right)
{
    const struct address_range *first = left, *second = right;

    return (first->start > second->start) - (first->start < second->start);
}

/* Of all ranks, since a rank may forward another's pointer. Each `end` is the maximum so far. */
static GArray *read_mapped_ranges(const struct recording *recording)
{
    GArray *ranges = g_array_new(false, false, sizeof(struct address_range));

    for (size_t i = 0; i < recording->rank_count; i++)
        maps_read(recording->ranks[i].trace, add_mapped_range, ranges, NULL);
    g_array_sort(ranges, compare_ranges);
    struct address_range *items = (void *)ranges->data;

    for (guint i = 1; i < ranges->len; i++)
        items[i].end = MAX(items[i].end, items[i - 1].end);
    return ranges;
}

static bool is_mapped_address(struct value_comparison *comparison, int run, uint64_t address)
{
    GArray **ranges = &comparison->mapped_ranges[run];

    if (g_once_init_enter(ranges))
        g_once_init_leave(ranges, read_mapped_ranges(comparison->recordings[run]));
    const struct address_range *items = (void *)(*ranges)->data;
    uint32_t index = BISECT(i, 0, (*ranges)->len, items[i].start <= address);

    return index && address < items[index - 1].end;
}

/*
 * Whether the value at `offset` is part of a pointer in both runs. An address below 4 GiB could as
 * well be a number, so it counts only as an MPI_AINT.
 */
static bool is_pointer(struct value_comparison *comparison, const struct value_run *run,
                       const uint8_t *const bytes[RUN_COUNT], int64_t offset)
{
    uint64_t address;
    int64_t start = offset - (offset - run->offset) % (int64_t)sizeof address;
    bool is_untyped = run->value_class == BASIC_BYTES || run->value_class == BASIC_CHARACTER;

    if (run->value_class == BASIC_FLOAT || (!is_untyped && run->value_size != sizeof address) ||
        start + (int64_t)sizeof address > run->offset + run->count * run->value_size)
        return false;
    for (int i = 0; i < RUN_COUNT; i++) {
        memcpy(&address, bytes[i] + start, sizeof address);
        if ((address <= UINT32_MAX && strcmp(run->type->name, "MPI_AINT") != 0) ||
            !is_mapped_address(comparison, i, address))
            return false;
    }
    return true;
}

bool are_within_tolerance(const struct value_comparison *comparison, long double first,
                          long double second)
{
    if (!comparison->relative_tolerance && !comparison->absolute_tolerance)
        return false;
    if (!isfinite(first) || !isfinite(second))
        return isnan(first) && isnan(second);
    return fabsl(first - second) <=
           MAX(comparison->absolute_tolerance,
               comparison->relative_tolerance * MAX(fabsl(first), fabsl(second)));
}

static bool is_rounding_difference(const struct value_comparison *comparison,
                                   const struct value_run *run, const uint8_t *first_bytes,
                                   const uint8_t *second_bytes)
{
    long double first, second;

    return run->value_class == BASIC_FLOAT && decode_number(run, first_bytes, &first) &&
           decode_number(run, second_bytes, &second) &&
           are_within_tolerance(comparison, first, second);
}

struct value_difference compare_values(struct value_comparison *comparison,
                                       const struct message *message,
                                       const uint8_t *const bytes[RUN_COUNT])
{
    struct value_difference result = {0};

    if (memcmp(bytes[0], bytes[1], message->size) == 0)
        return result;
    for (struct value_run run = {0}; advance_value_run(&message->buffer, message->size, &run);) {
        for (int64_t i = 0; i < run.count; i++, result.value_count++) {
            int64_t offset = run.offset + i * run.value_size;

            if (memcmp(bytes[0] + offset, bytes[1] + offset, run.significant_size) == 0)
                continue;
            if (is_rounding_difference(comparison, &run, bytes[0] + offset, bytes[1] + offset)) {
                result.rounded_count++;
            } else if (is_pointer(comparison, &run, bytes, offset)) {
                result.pointer_count++;
            } else if (!result.different_count++) {
                result.index = result.value_count;
                result.offset = offset;
                result.run = run;
                for (int j = 0; j < RUN_COUNT; j++)
                    memcpy(result.values[j], bytes[j] + offset, run.significant_size);
            }
        }
    }
    return result;
}
