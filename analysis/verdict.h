/* The cause of a job's termination: the part of `rrmpi explain` that other commands also show. */
#pragma once

#include "analysis/analysis.h"

enum verdict {
    VERDICT_OK,
    VERDICT_CRASH,
    VERDICT_ABORT,
    VERDICT_EXIT,
    VERDICT_DEADLOCK,
    VERDICT_HANG,
    VERDICT_UNKNOWN, /* it depends on a journal that cannot be read */
    VERDICT_COUNT
};
extern const char *const verdict_names[VERDICT_COUNT];

struct diagnosis {
    enum verdict verdict;
    char *summary; /* one sentence */
    int *culprits; /* ascending */
    size_t culprit_count;
    /* The last call of the first rank to fail, or of the primary culprit. Rank -1 if ok. */
    struct call_id focus;
    struct call_id *cycle; /* each waits for the next one's rank, and the last for the first's */
    size_t cycle_length;
    struct findings *findings; /* the remaining data for `rrmpi explain` */
};

struct diagnosis diagnose_job(struct analysis *analysis);
