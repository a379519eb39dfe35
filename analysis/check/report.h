/* The findings of `rrmpi check`. docs/check.md describes each kind. */
#pragma once

#include "analysis/arguments.h"

#define FINDING_KINDS(X)                                                                           \
    X(INVALID_ARGUMENT, "invalid_argument")                                                        \
    X(TYPE_MISMATCH, "type_mismatch")                                                              \
    X(TRUNCATION, "truncation")                                                                    \
    X(COLLECTIVE_MISMATCH, "collective_mismatch")                                                  \
    X(BUFFER_OVERLAP, "buffer_overlap")                                                            \
    X(BUFFER_OVERRUN, "buffer_overrun")                                                            \
    X(BUFFER_MODIFIED, "buffer_modified")                                                          \
    X(BUFFER_FREED, "buffer_freed")                                                                \
    X(DEADLOCK, "deadlock")                                                                        \
    X(POTENTIAL_DEADLOCK, "potential_deadlock")                                                    \
    X(WILDCARD_RACE, "wildcard_race")                                                              \
    X(EARLY_READY_SEND, "early_ready_send")                                                        \
    X(UNMATCHED_SEND, "unmatched_send")                                                            \
    X(MISSING_CALL, "missing_call")                                                                \
    X(MISSING_WAIT, "missing_wait")                                                                \
    X(LEAK, "leak")                                                                                \
    X(EPOCH, "epoch")                                                                              \
    X(WINDOW_CONFLICT, "window_conflict")                                                          \
    X(FAILED_CALL, "failed_call")

#define FINDING_ENUMERATOR(name, text) FINDING_##name,
enum finding_kind { FINDING_KINDS(FINDING_ENUMERATOR) };

/* All occurrences of one problem at one source line. The calls and `message` are the first's. */
struct finding {
    enum finding_kind kind;
    struct call_id call;    /* it started the operation, or else precedes `unlisted_site` */
    struct call_id related; /* the other call that is involved; number 0 if there is none */
    bool is_warning;
    uint32_t unlisted_site; /* of a call that has no number, such as MPI_Type_vector; or 0 */

    /* Set by add_finding. */
    const char *function;
    struct stack stack;
    char *message;
    uint64_t count;
    rank_set ranks; /* ascending */
};

struct check_report {
    struct analysis *analysis;
    ARRAY(struct finding) findings;
    ARRAY(char *) skipped;                         /* a sentence for each check that was not made */
    GHashTable *numbers_by_site, *numbers_by_line; /* from a hash to an index in `findings`, + 1 */
    GHashTable *explained_calls;
    uint64_t occurrence_count; /* of all findings */
};

const char *get_finding_kind_name(enum finding_kind kind);

/* Merges `finding` into an earlier one with the same `format` and source line, if there is one. */
void add_finding(struct check_report *report, struct finding finding, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Records that a finding accounts for the failure of call `id`, if it failed. */
void mark_explained(struct check_report *report, struct call_id id);
bool is_explained(const struct check_report *report, struct call_id id);

/* Puts errors first, each in order of call number. No finding may be added afterwards. */
void sort_findings(struct check_report *report);
