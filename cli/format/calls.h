/* Formats MPI calls, transfers and source locations as text (appended to `out`) and as JSON. */
#pragma once

#include <jansson.h>

#include "analysis/user_frames.h"

/* Appends `text` with each control character replaced by '?', to prevent terminal injection. */
void append_sanitized(GString *out, const char *text);

/* Returns a new string: `argument`, quoted for a shell only if it needs quoting. */
char *quote_shell_argument(const char *argument);

/* Appends "solver.c:12", or without a line the function and module, or the module and offset. */
void append_source_location(GString *out, const struct frame *frame);

/* Appends an indented line of a backtrace. */
void append_frame(GString *out, const struct frame *frame);

/* Appends "MPI_Send at solver.c:12", or "MPI_Allreduce in KSPSolve at solver.c:12". */
void append_call(GString *out, struct analysis *analysis, struct call_id id);

/* Appends "32 bytes from rank 2, tag 7", and the communicator unless it is MPI_COMM_WORLD. */
void append_transfer(GString *out, const struct transfer *transfer);

/* Appends ", sent by its call 5 at solver.c:12", or the reason why `transfer` has no match. */
void append_pairing(GString *out, struct analysis *analysis, const struct transfer *transfer);

/* The stack of call `id`. frames[0] made the call. */
struct stack get_call_stack(struct analysis *analysis, struct call_id id);
/* The user's frame in that stack. */
#define get_call_frame(analysis, id) (analysis_get_user_location(analysis, id).frame)

json_t *frame_to_json(const struct frame *frame);

/* Returns an object with the rank, number, function, file and line of call `id`. */
json_t *call_to_json(struct analysis *analysis, struct call_id id);
json_t *transfer_to_json(struct analysis *analysis, const struct transfer *transfer);
