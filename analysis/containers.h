/* Typed access to GArray, and GHashTable with integer keys. Both are allocated on first use. */
#pragma once

#include "common/journal_format.h"
#include "support/support.h"

/* `items` is the data of `storage`. Decreasing `count` truncates the array. */
#define ARRAY(type)                                                                                \
    struct {                                                                                       \
        type *items;                                                                               \
        uint32_t count;                                                                            \
        GArray *storage;                                                                           \
    }

/* Appends an uninitialised element, and returns its address. */
#define array_append(array)                                                                        \
    ((array).items =                                                                               \
         grow_array(&(array).storage, (array).count, sizeof(__typeof__(*(array).items))),          \
     &(array).items[(array).count++])

#define array_insert(array, index, value)                                                          \
    ((void)array_append(array),                                                                    \
     memmove((array).items + (index) + 1, (array).items + (index),                                 \
             ((array).count - 1 - (index)) * sizeof(value)),                                       \
     (array).items[index] = (value))

/* For a queue whose head is at index `first`: drops the consumed elements once they are half. */
#define array_compact_queue(array, first)                                                          \
    do {                                                                                           \
        if ((first) > (array).count / 2) {                                                         \
            (array).count -= (first);                                                              \
            memmove((array).items, (array).items + (first),                                        \
                    (array).count * sizeof *(array).items);                                        \
            (first) = 0;                                                                           \
        }                                                                                          \
    } while (0)

#define array_free(array) g_clear_pointer(&(array).storage, g_array_unref)

#define ARRAY_FOREACH(item, array)                                                                 \
    for (__typeof__(*(array).items) *item = (array).items; item < (array).items + (array).count;   \
         item++)

/* Makes element `index` valid. `len` serves as the capacity, so that few appends call GLib. */
__attribute__((returns_nonnull)) static inline void *grow_array(GArray **storage, uint32_t index,
                                                                size_t element_size)
{
    if (!*storage)
        *storage = g_array_new(false, false, element_size);
    if (index >= (*storage)->len)
        g_array_set_size(*storage, index + index / 8 + 1);
    return (*storage)->data;
}

/* The least i in [low, high) for which `is_before` is false. It must be true only for a prefix. */
#define BISECT(i, low, high, is_before)                                                            \
    __extension__({                                                                                \
        uint32_t i##_low = (low), i##_high = (high);                                               \
        while (i##_low < i##_high) {                                                               \
            uint32_t i = i##_low + (i##_high - i##_low) / 2;                                       \
            if (is_before)                                                                         \
                i##_low = i + 1;                                                                   \
            else                                                                                   \
                i##_high = i;                                                                      \
        }                                                                                          \
        i##_low;                                                                                   \
    })

/*
 * BISECT that first tries the few indices around `numerator` / `denominator` of the range. In the
 * journal of a loop, that is where the result is.
 */
#define BISECT_NEAR(i, low, high, numerator, denominator, is_before)                               \
    __extension__({                                                                                \
        uint32_t i##_start = (low), i##_end = (high);                                              \
        uint32_t i##_guess =                                                                       \
            i##_start + (uint64_t)(i##_end - i##_start) * (numerator) / ((denominator) + 1ULL);    \
        uint32_t i##_probes[] = {i##_guess - 16, i##_guess + 16};                                  \
        for (int i##_side = 0; i##_side < 2; i##_side++) {                                         \
            uint32_t i = i##_probes[i##_side];                                                     \
            if (i < i##_start || i >= i##_end)                                                     \
                continue;                                                                          \
            if (is_before)                                                                         \
                i##_start = i + 1;                                                                 \
            else                                                                                   \
                i##_end = i;                                                                       \
        }                                                                                          \
        BISECT(i, i##_start, i##_end, is_before);                                                  \
    })

/* g_direct_hash would discard the upper 32 bits. */
static inline guint hash_integer_key(gconstpointer key)
{
    return journal_hash(0, GPOINTER_TO_SIZE(key));
}

/* Returns 0 if `key` is absent. */
static inline uint32_t int_map_get(GHashTable *map, uint64_t key)
{
    return map ? GPOINTER_TO_UINT(g_hash_table_lookup(map, GSIZE_TO_POINTER(key))) : 0;
}

/* Returns `value`. */
static inline uint32_t int_map_set(GHashTable **map, uint64_t key, uint32_t value)
{
    if (!*map)
        *map = g_hash_table_new(hash_integer_key, NULL);
    g_hash_table_insert(*map, GSIZE_TO_POINTER(key), GUINT_TO_POINTER(value));
    return value;
}

static inline uint32_t int_map_increment(GHashTable **map, uint64_t key)
{
    return int_map_set(map, key, int_map_get(*map, key) + 1);
}
