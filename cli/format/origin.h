/* Formats the steps and the end of an origin search, for `mpi origin` and `rrmpi nan`. */
#pragma once

#include "replay/origin.h"

/* Appends the shortest text that identifies a float or a double. */
void append_float(GString *out, const struct value *value);
/* Appends a line for `step`, or several for a reduction. */
void append_origin_step(GString *out, struct analysis *analysis, const struct origin_step *step);
/* Appends a line that says why the search ended, unless it reached a computation or a constant. */
void append_stop_reason(GString *out, const struct origin *origin);
/* Appends "in solve at solver.c:12", or "in memcpy, called at solver.c:12". */
void append_stack_location(GString *out, struct stack stack);
/* As in "0 / 0 = NaN" or "log(-1) = NaN". */
void append_operation(GString *out, const struct operation *operation);
