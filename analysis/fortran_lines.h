/* Corrects the line that gfortran gives the call of an internal or inlined subroutine. */
#pragma once

#include "analysis/analysis.h"

/* Whether `file` has a Fortran suffix. */
bool is_fortran_source(const char *file);

/*
 * For a call with no location of its own, gfortran emits the line on which the caller starts.
 * Returns the line of the only call of `callee` in that caller's source, or 0 if that is unknown.
 */
int find_fortran_call_line(const struct recording *recording, const char *file, int caller_line,
                           const char *callee);
