/* Queries this rank's neighbours in a communicator's topology. */
#pragma once

#include "shim/pmpi/abi.h"

/* Returns NULL if `comm` has no topology. The caller frees the result. */
struct topology_record *query_topology(mpi_word comm);
