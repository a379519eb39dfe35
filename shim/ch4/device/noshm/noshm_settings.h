/* The device option's settings, and the environment that it sets for MPICH's network libraries. */
#ifndef NOSHM_SETTINGS_H_INCLUDED
#define NOSHM_SETTINGS_H_INCLUDED

#include <stdbool.h>

enum noshm_barrier { NOSHM_BARRIER_SOCKET, NOSHM_BARRIER_PMI };

struct noshm_settings {
    bool enabled;
    enum noshm_barrier barrier;
    int timeout; /* in seconds, for each wait for other ranks; 0 disables it */
};

/* Takes the values of the three MPIR_CVAR_RRMPI_* variables. An environment variable of the same
 * name without the prefix overrides each. */
const char *noshm_settings_read(struct noshm_settings *settings, bool enabled, const char *barrier,
                                int timeout);

/* Disables shared and device memory in UCX, libfabric and PMIx. Call it before they initialize. */
const char *noshm_restrict_transports(void);

#endif
