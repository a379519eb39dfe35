/* rrmpi log --summary: totals for each call site, over all ranks. */
#pragma once

#include "analysis/analysis.h"

struct call_summary *call_summary_new(struct analysis *analysis);
/* Calls must be added in ascending order of rank. */
void call_summary_add(struct call_summary *summary, const struct call *call);
/* Prints a line for each site, in descending order of time. */
void call_summary_print(struct call_summary *summary, bool json);
