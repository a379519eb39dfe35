/* The passes of find_causes that read the journals. Each adds its causes to `diagnosis`. */
#pragma once

#include "analysis/findings.h"

/* For one culprit: a C++ exception, a Python exception that it handles, or an MPI error's text. */
void find_preceding_errors(struct analysis *analysis, struct diagnosis *diagnosis,
                           const struct rank_state *state);

/* A second process that initialised MPI as the same rank. */
void find_child_init(struct analysis *analysis, struct diagnosis *diagnosis);

/* The line with the most requests that were never completed, and the same for communicators. */
void find_leaks(struct analysis *analysis, struct diagnosis *diagnosis);

/* The first collective at which a rank is out of step with the others, by the user's frames. */
void find_different_stacks(struct analysis *analysis, struct diagnosis *diagnosis);
