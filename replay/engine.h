/* The state that all replays of one recording share: the prepared ranks, and client callbacks. */
#pragma once

#include "replay/target.h"

enum interrupt { INTERRUPT_NONE, INTERRUPT_STOP, INTERRUPT_TERMINATE };

/* The client initialises all but `targets` and `processes`. Each callback may be NULL. */
struct replay_engine {
    const struct recording *recording;
    struct rr rr;
    struct replay_target *targets; /* parallel to recording->ranks */
    void (*on_prepared)(const struct replay_target *target);
    /* Receives the program's output and rr's diagnostics. `fd` is 1 or 2. */
    void (*on_output)(int fd, const char *text, size_t size);
    /* Called if `interrupt_fd` (or -1) is readable while a replay runs. NULL terminates it. */
    enum interrupt (*read_interrupt)(struct replay_engine *engine);
    int interrupt_fd;
    void *context;
    /* Called several times a second while a replay runs, with its last MPI call or 0. */
    void (*on_progress)(struct replay_engine *engine, int rank, uint32_t call);
    /* The bytes that all checkpoints may use. With 0, a move backwards replays from the start. */
    uint64_t checkpoint_budget;
    GList *processes; /* every struct replay_process, the most recently used first */
};

/* Prepares `rank` at its first use. */
const struct replay_target *engine_get_target(struct replay_engine *engine, int rank,
                                              GError **error);
