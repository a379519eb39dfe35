/* Reads the launcher's environment variables, which are available before MPI_Init. */
#pragma once

#include <stdbool.h>

struct launch_info {
    bool launched; /* false for a singleton process */
    int rank;
    int size;            /* 0 if the launcher does not provide it */
    bool is_single_host; /* the whole job is known to be on this host */
    const char *job_id;  /* Flux's or PALS's id of this launch, or NULL */
};

struct launch_info launcher_get_info(void);

/* Returns the descriptor of the PMI-1 or PMI-2 socket, or -1. */
int launcher_get_pmi_fd(void);

/* Whether this rank prints the job-wide messages. */
bool is_reporting_rank(void);

bool is_under_rr(void);
