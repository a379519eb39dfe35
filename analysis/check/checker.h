/* The state and the passes of check_ranks and check_job. */
#pragma once

#include "analysis/check/check.h"
#include "analysis/datatypes.h"
#include "analysis/index.h"

struct checker {
    struct analysis *analysis;
    struct check_report *report;
    GHashTable *signature_cache, *overlap_cache;
    /* For each shared context, the number of its first collectives whose functions match. */
    uint32_t *matched_collective_counts;
    ARRAY(struct call_id) failed_calls;
    /* Since the last barrier, ranks synchronised in a way that the vector clocks omit. */
    bool has_unknown_order;
};

#define report_finding(checker, ...) add_finding((checker)->report, __VA_ARGS__)
#define report_error(checker, kind, id, ...)                                                       \
    add_finding((checker)->report, (struct finding){kind, .call = (id)}, __VA_ARGS__)

static inline uint64_t hash_words(const uint64_t *words, size_t count)
{
    uint64_t hash = 0;

    for (size_t i = 0; i < count; i++)
        hash = journal_hash(hash, words[i]);
    return hash;
}
#define HASH_VALUES(...)                                                                           \
    hash_words((const uint64_t[]){__VA_ARGS__},                                                    \
               sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

/* arguments.c */
void check_arguments(struct checker *checker, const struct call *call);
void check_unlisted_arguments(struct checker *checker, int rank, const struct unlisted_call *call);

/* signatures.c: compares the type signatures, as far as the shorter one extends. */
void check_signatures(struct checker *checker, struct finding finding, const struct buffer *sent,
                      const struct buffer *received);

/* collectives.c: also sets `matched_collective_counts`. */
void check_collectives(struct checker *checker);

/* schedule.c: visits every call in an order that respects synchronisation. */
void check_schedule(struct checker *checker);

/* leaks.c: the lifetimes of requests and other objects. */
void check_objects(struct checker *checker, const struct journal *journal);

/* failures.c: runs last, and reports the failures that no other finding explains. */
void check_failures(struct checker *checker);
