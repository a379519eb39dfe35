/* Interprets a rank's snapshots (recording/snapshots.h) and its output log. */
#pragma once

#include "analysis/analysis.h"
#include "recording/output_log.h"
#include "recording/snapshots.h"

/* A signal that terminated the rank, or whose handler was still running when the rank ended. */
struct final_signal {
    int number;                      /* 0 if there is none, or if it only stopped the job */
    bool is_handled;                 /* the rank ended in its handler */
    const struct snapshot *snapshot; /* taken at its delivery if possible, or else later */
    guint frame;                     /* the index of the frame that it interrupted */
};

/* These read the rank's files on first use. A missing or damaged file counts as empty. */
const struct snapshots *analysis_get_snapshots(struct analysis *analysis, int rank);
const struct output_log *analysis_get_output(struct analysis *analysis, int rank);

struct final_signal find_final_signal(struct analysis *analysis, int rank);

/*
 * The stack of `rank` at its final signal, or else when it exited, was killed or was told to stop.
 * It has no frames if no snapshot was taken.
 */
struct stack analysis_get_final_stack(struct analysis *analysis, int rank);

/* The last call that `rank` had begun when its journal had `length` words, or 0. */
uint32_t find_call_at_length(const struct analysis *analysis, int rank, uint64_t length);
