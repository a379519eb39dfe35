/* A replay's progress through its MPI calls, from the markers in common/journal_format.h. */
#pragma once

#include "replay/process.h"

/* The instant at which the word at `address` is set to `call`. Call 0 is the program's start. */
struct call_marker {
    uint64_t address;
    uint32_t call;
};

/* Looks up exported symbols of the first library whose path matches a regex. An absent one is 0. */
void find_library_symbols(struct replay_process *process, const char *pattern,
                          const char *const *names, uint64_t *addresses, size_t count);

/* Sets process->markers. Returns false if librrmpi.so is not loaded yet. */
bool markers_locate(struct replay_process *process);
/* Like markers_locate, but runs to the program's entry point first if necessary. */
bool markers_run_until_loaded(struct replay_process *process, GError **error);

struct call_marker get_begin_marker(const struct replay_process *process, uint32_t call);
struct call_marker get_return_marker(const struct replay_process *process, uint32_t call);
bool is_marker_reached(struct replay_process *process, struct call_marker marker);
#define make_marker_watchpoint(marker)                                                             \
    ((struct breakpoint){WATCH_WRITE, {(marker).address, sizeof(marker).call}, 0})

/* Continues until `marker` is reached, if it is not yet. */
bool run_to_marker(struct replay_process *process, struct call_marker marker, GError **error);

/* Moves, in either direction, to the instant at which `call` begins. */
bool move_to_call_begin(struct replay_process *process, uint32_t call, GError **error);
/* Acquires a replay of `rank`, and stops it as `call` begins. */
struct replay_process *start_at_call(struct replay_engine *engine, int rank, uint32_t call,
                                     GError **error);

/* The number of the last call that has begun, or 0. */
uint32_t read_last_call(struct replay_process *process);
