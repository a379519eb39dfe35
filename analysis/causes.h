/* The events that preceded a job's failure and explain it: the cause before the symptom. */
#pragma once

#include "analysis/containers.h"
#include "analysis/verdict.h"

enum cause_kind {
    CAUSE_STACK_OVERFLOW,
    CAUSE_SANITIZER,
    CAUSE_SIGNAL,
    CAUSE_EXCEPTION,
    CAUSE_CHILD_INIT,
    CAUSE_LEAK,
    CAUSE_MEMORY,
    CAUSE_MPI_ERROR,
    CAUSE_SYSTEM_CALL,
    CAUSE_DIFFERENT_STACKS,
    CAUSE_KIND_COUNT
};
extern const char *const cause_names[CAUSE_KIND_COUNT];

struct failure_cause {
    enum cause_kind kind;
    int rank;
    char *description;  /* a clause that names the rank, such as "rank 1 raised KeyError ..." */
    struct stack stack; /* of the event; it may have no frames */
    uint32_t call;      /* the MPI call that the event is, or 0 */
    bool is_primary;    /* it led to the failure, and is not only a possible explanation */
    bool is_in_summary;
};

typedef ARRAY(struct failure_cause) cause_list;

/* Sets findings->causes, and puts the first primary one before diagnosis->summary. */
void find_causes(struct analysis *analysis, struct diagnosis *diagnosis);

/* The declarations below are internal to analysis/. */

/* Appends a cause whose description is "rank R " followed by `format`. */
struct failure_cause *add_cause(struct diagnosis *diagnosis, struct failure_cause cause,
                                const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Whether `rank` began no call after its journal had `length` words, except to end the job. */
bool is_followed_only_by_exit(struct analysis *analysis, int rank, uint64_t length);
