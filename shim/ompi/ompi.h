/* The Open MPI back end. */
#pragma once

void ompi_apply_policy(void);

/* Call after MPI_Init, and only in a recorded process. */
void ompi_reduce_poll_overhead(void);
