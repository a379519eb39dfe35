/* Separates the user's code from the libraries that it calls. */
#pragma once

#include "analysis/analysis.h"

struct user_location {
    const struct frame *frame; /* never NULL: without a frame of the user's, the innermost one */
    const char *library_call;  /* "KSPSolve", if `frame` made the call through a library; or NULL */
};

/* The user's line that made call `id`, and the library function that this line called. */
struct user_location analysis_get_user_location(struct analysis *analysis, struct call_id id);
struct user_location find_user_location(struct stack stack);

/* Returns a new string: "in solve at solver.c:12", or "in KSPSolve, called at solver.c:12". */
char *describe_user_location(struct stack stack);

/* A hash of the library call and of the user's first `max_count` lines, equal in all ranks. */
uint64_t hash_user_frames(struct stack stack, size_t max_count);

/* A frame that is known by name and not by address. `line` is in decimal; `function` may be NULL.
 */
struct frame make_source_frame(const char *function, const char *file, const char *line,
                               bool is_python);

/* Whether `frame` is in CPython itself, or in mpi4py's extension module. */
bool is_python_runtime(const struct frame *frame);

/* Sets frame->is_user and frame->location from its other fields. `offset` is within its module. */
void classify_frame(struct frame *frame, uint64_t offset);
