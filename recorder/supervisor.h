/*
 * Records one rank, and closes its trace however the job ends.
 *
 *     launcher - wrapper - supervisor (in its own session) - rr - program
 *
 * The wrapper is the process that the launcher started. It forwards signals to the supervisor, and
 * the exit status to the launcher. The launcher's SIGKILL reaches only the wrapper, and the
 * supervisor then kills the program instead of rr.
 */
#pragma once

#include <signal.h>

#include "recording/job.h"
#include "rr/rr.h"

struct supervision {
    struct rr rr;
    struct rank_reservation reservation;
    GStrv rr_options; /* for `rr record`; not NULL */
    char **command;
};

/* Runs as the wrapper. Stores the program's wait status, which the caller must exit with. */
bool supervise_rank(struct supervision *job, int *status, GError **error);

/* Runs as the supervisor. Reads signal numbers from `wrapper_fd`, and sends a wait status. */
bool supervisor_run(struct supervision *job, int wrapper_fd, const sigset_t *program_mask,
                    GError **error);
