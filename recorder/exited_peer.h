/*
 * MPI_Init and MPI_Finalize wait for every rank. If one exits before MPI_Init, or at any time under
 * -disable-auto-cleanup, Hydra leaves the others blocked indefinitely, with their traces open.
 */
#pragma once

#include "recording/job.h"
#include "recording/journal_progress.h"

/* Notifies the other ranks that this one has exited, unless it reached MPI_Finalize. */
void publish_early_exit(const struct rank_reservation *reservation);

struct peer_check {
    double next_time;
    int exited_rank; /* valid if `has_exited` */
    bool has_exited;
};

/* Returns the reason to stop this running rank, or NULL. `check` starts zeroed. */
char *check_exited_peer(const struct rank_reservation *reservation, const struct sampler *sampler,
                        struct peer_check *check);
