/* Checks that a rank replays in the same way without the secrets that were removed from it. */
#pragma once

#include "replay/target.h"

enum redaction_result {
    REDACTION_HARMLESS,
    REDACTION_CHANGES_REPLAY,
    REDACTION_UNCHECKED, /* the original does not replay here either */
};

struct redaction_check {
    struct rank *original, *redacted;
    enum redaction_result result;
    GError *error; /* for REDACTION_UNCHECKED */
};

/*
 * Replays both versions of each rank, and compares their output. `checks` are one part of
 * partition_ranks, or a subset of one. Thread-safe.
 */
void check_redaction(const struct rr *rr, struct redaction_check *const *checks, size_t count);
