/* Results are cached by datatype, count and distance, since a halo exchange repeats them. */
#include "analysis/check/overlaps.h"

enum { DISJOINT = 1, OVERLAPPING };

static int compare_runs(const void *a, const void *b)
{
    uint64_t left = ((const struct byte_run *)a)->low, right = ((const struct byte_run *)b)->low;

    return (left > right) - (left < right);
}

static run_list list_sorted_runs(const struct buffer *buffer)
{
    run_list runs = list_buffer_runs(buffer);

    if (runs.count)
        qsort(runs.items, runs.count, sizeof *runs.items, compare_runs);
    return runs;
}

static bool have_common_run(const struct buffer *a, const struct buffer *b)
{
    run_list left = list_sorted_runs(a), right = list_sorted_runs(b);
    uint32_t i = 0, j = 0;

    while (i < left.count && j < right.count) {
        if (left.items[i].high <= right.items[j].low)
            i++;
        else if (right.items[j].high <= left.items[i].low)
            j++;
        else
            break;
    }
    array_free(left);
    array_free(right);
    return i < left.count && j < right.count;
}

bool have_common_byte(struct checker *checker, const struct buffer *a, const struct buffer *b)
{
    uint64_t key = HASH_VALUES((uintptr_t)a->type, a->count, (uintptr_t)b->type, b->count,
                               a->address - b->address);

    if (!int_map_get(checker->overlap_cache, key))
        int_map_set(&checker->overlap_cache, key, have_common_run(a, b) ? OVERLAPPING : DISJOINT);
    return int_map_get(checker->overlap_cache, key) == OVERLAPPING;
}

bool has_repeated_byte(struct checker *checker, const struct buffer *buffer)
{
    const struct basic_type *type = buffer_get_uniform_type(buffer);
    struct buffer elements = *buffer;

    if (buffer->extent >= buffer->type->bounds.true_extent) {
        if (type && type->size == buffer->type_size)
            return false;
        elements.count = 1;
    }
    uint64_t key = HASH_VALUES((uintptr_t)elements.type, elements.count);
    if (!int_map_get(checker->overlap_cache, key)) {
        run_list runs = list_sorted_runs(&elements);
        uint32_t i = 1;

        while (i < runs.count && runs.items[i - 1].high <= runs.items[i].low)
            i++;
        int_map_set(&checker->overlap_cache, key, i < runs.count ? OVERLAPPING : DISJOINT);
        array_free(runs);
    }
    return int_map_get(checker->overlap_cache, key) == OVERLAPPING;
}

static int compare_entries(const void *a, const void *b, G_GNUC_UNUSED void *context)
{
    const struct set_entry *left = a, *right = b;

    if (left->low != right->low)
        return left->low < right->low ? -1 : 1;
    return (left->id > right->id) - (left->id < right->id);
}

void buffer_set_add(struct buffer_set *set, struct set_entry *entry)
{
    if (!set->entries)
        set->entries = g_tree_new_full(compare_entries, NULL, g_free, NULL);
    if (!g_tree_nnodes(set->entries))
        set->max_span = 0;
    set->max_span = MAX(set->max_span, entry->high - entry->low);
    g_tree_replace(set->entries, entry, NULL);
}

void buffer_set_clear(struct buffer_set *set)
{
    g_clear_pointer(&set->entries, g_tree_unref);
}

size_t buffer_set_find(const struct buffer_set *set, const struct set_entry *query,
                       const struct set_entry *candidates[MAX_CANDIDATES])
{
    size_t count = 0;

    if (!set->entries || !g_tree_nnodes(set->entries))
        return 0;
    GTreeNode *node = g_tree_lower_bound(set->entries, &(struct set_entry){.low = query->high});
    node = node ? g_tree_node_previous(node) : g_tree_node_last(set->entries);
    for (int i = 0; node && i < MAX_CANDIDATES; i++, node = g_tree_node_previous(node)) {
        const struct set_entry *entry = g_tree_node_key(node);

        if (entry->low + set->max_span <= query->low)
            break;
        if (entry->high > query->low)
            candidates[count++] = entry;
    }
    return count;
}
