/* Compares type signatures: the sequences of basic types in two buffers. */
#include "analysis/check/checker.h"

enum { MAX_COMPARED_RUNS = 1 << 16 };

enum compatibility {
    TYPES_MATCH,
    TYPES_HAVE_SAME_REPRESENTATION, /* MPI forbids it, but the receiver gets the right values */
    TYPES_DIFFER,
};

static enum compatibility compare_basic_types(const struct basic_type *a,
                                              const struct basic_type *b)
{
    if (a->name == b->name && a->size == b->size)
        return TYPES_MATCH;
    if (a->value_class != BASIC_BYTES && b->value_class != BASIC_BYTES)
        return a->value_class == b->value_class && a->size == b->size
                   ? TYPES_HAVE_SAME_REPRESENTATION
                   : TYPES_DIFFER;
    /* MPI_PACKED matches every type, and so does a type whose name is unknown. */
    return a->value_class != b->value_class &&
                   strcmp((a->value_class == BASIC_BYTES ? a : b)->name, "MPI_BYTE") == 0
               ? TYPES_HAVE_SAME_REPRESENTATION
               : TYPES_MATCH;
}

/* Returns the packed offset of the first of the least compatible pairs below `size`. */
static int64_t find_worst_offset(const struct buffer *sent, const struct buffer *received,
                                 int64_t size)
{
    enum compatibility worst = TYPES_MATCH;
    int64_t offset = 0, worst_offset = 0;
    struct element a, b;

    for (int i = 0;
         i < MAX_COMPARED_RUNS && offset < size && worst != TYPES_DIFFER &&
         buffer_find_offset(sent, offset, &a) && buffer_find_offset(received, offset, &b);
         i++) {
        if (compare_basic_types(a.type, b.type) > worst) {
            worst = compare_basic_types(a.type, b.type);
            worst_offset = offset;
        }
        offset += MIN(a.run_size, b.run_size);
    }
    return worst_offset;
}

void check_signatures(struct checker *checker, struct finding finding, const struct buffer *sent,
                      const struct buffer *received)
{
    int64_t size = MIN(buffer_get_size(sent), buffer_get_size(received)), offset = 0;

    if (!size || !buffer_has_type_map(sent) || !buffer_has_type_map(received))
        return;
    struct element a = {.type = buffer_get_uniform_type(sent)},
                   b = {.type = buffer_get_uniform_type(received)};

    if (!a.type || !b.type) {
        /* Two periodic sequences are equal if they are equal over the sum of their periods. */
        size = MIN(MIN(size, sent->type_size + received->type_size), INT32_MAX);
        uint64_t key = HASH_VALUES((uintptr_t)sent->type, (uintptr_t)received->type, size);

        if (!int_map_get(checker->signature_cache, key))
            int_map_set(&checker->signature_cache, key,
                        find_worst_offset(sent, received, size) + 1);
        offset = int_map_get(checker->signature_cache, key) - 1;
        if (!buffer_find_offset(sent, offset, &a) || !buffer_find_offset(received, offset, &b))
            return;
    }
    enum compatibility compatibility = compare_basic_types(a.type, b.type);
    finding.kind = FINDING_TYPE_MISMATCH;
    finding.is_warning = compatibility == TYPES_HAVE_SAME_REPRESENTATION;
    if (compatibility != TYPES_MATCH)
        report_finding(checker, finding, "byte %ld of the data is sent as %s, and received as %s",
                       offset, a.type->name, b.type->name);
}
