/* The ranks on this host, with which a native run communicates through shared memory. */
#pragma once

#include "shim/pmpi/pmpi.h"

/* Finds them and connects to each. Collective over MPI_COMM_WORLD; call at the end of MPI_Init. */
void local_peers_connect(void);

/* Whether `rank` of `comm` is another process on this host. False if an argument is invalid. */
bool is_local_peer(mpi_word comm, int rank);
