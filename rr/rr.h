/* Finds an rr that works on this machine, and builds its command lines. */
#pragma once

#include "recording/metadata.h"

struct rr {
    char *path;
    enum rr_mode mode;
    bool has_syscall_buffer; /* rr's syscall buffer works on this host */
    bool is_durable;         /* a trace can be recovered after SIGKILL to this rr */
};

struct rr_problem {
    const char *check; /* "rr", "ptrace" or "perf" */
    char *cause, *fix;
};

/*
 * Selects the first rr, and its best mode, that records and replays a real program: RRMPI_RR if
 * set, else the bundled one, the one on PATH, or the private one. A success is cached until the
 * host changes.
 */
bool rr_find(struct rr *rr, bool use_cache, struct rr_problem *problem);

/* rr_find with the cache. The error message has the cause and the fix. */
bool rr_require(struct rr *rr, GError **error);

/* Returns "rr VERB" with the options that rr->mode needs. */
GStrvBuilder *rr_build_argv(const struct rr *rr, const char *verb);

/* Returns this process's whole environment plus what rr->mode needs, or NULL on error. */
GStrv rr_build_environment(const struct rr *rr, GError **error);

/* Adds preload/observer.c to `environment`, which it consumes. Returns NULL if that is NULL. */
GStrv rr_add_observer(GStrv environment, GError **error);

/* rr_build_environment, plus the library that protects a trace from signals to rr. */
GStrv rr_build_durable_environment(const struct rr *rr, GError **error);
