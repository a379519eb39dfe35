/* Whether buffers have a byte in common, according to their type maps. */
#pragma once

#include "analysis/check/checker.h"

/* These return false if the type maps are unknown, or too fragmented to tell. */
bool have_common_byte(struct checker *checker, const struct buffer *a, const struct buffer *b);
bool has_repeated_byte(struct checker *checker, const struct buffer *buffer);

/* The first member of a structure that is kept in a buffer_set. */
struct set_entry {
    struct buffer buffer;
    uint64_t low, high; /* from buffer_get_bounds */
    uint64_t id;        /* an entry replaces the one that has the same `low` and `id` */
};

struct buffer_set {
    GTree *entries;
    uint64_t max_span;
};

/* Takes ownership of `entry`, which g_malloc allocated. */
void buffer_set_add(struct buffer_set *set, struct set_entry *entry);
void buffer_set_clear(struct buffer_set *set);

/* So that a query takes logarithmic time, it examines only this many of the nearest entries. */
enum { MAX_CANDIDATES = 32 };

/* Stores the entries whose bounds intersect those of `query`, and returns their count. */
size_t buffer_set_find(const struct buffer_set *set, const struct set_entry *query,
                       const struct set_entry *candidates[MAX_CANDIDATES]);
