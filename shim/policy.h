/* The policy: the configuration under which MPI and its libraries avoid replay-unsafe memory. */
#pragma once

#include "common/identity.h"
#include "shim/shim.h"

struct policy {
    struct mpi_identity mpi;
    enum fabric fabric; /* FABRIC_AUTO for an unknown library */
    char iface[32];
    char address[16]; /* the interface's IPv4 address */
    bool loopback;
    bool yields_by_sleeping; /* the library yields by sleeping for a nanosecond */
    long local_eager_limit; /* in bytes, if the shim must enforce it on sends within a host; or 0 */
    atomic_bool is_mpi_initialized;
    char overrides[1024]; /* the user's settings that were replaced, for the warning */
};

/* The active policy. All zero until shim/policy/apply.c has chosen it. */
extern struct policy policy;

/* Sets an environment variable on which the recording depends. */
void policy_set_variable(const char *name, const char *value);

/* The same for a variable that users also set. Adds the old value to `policy.overrides` if it has
 * a token that is not in the space-separated list `allowed`. */
void policy_override_variable(const char *name, const char *value, const char *allowed);

/* policy/gpu.c */
void disable_gpu_support(void);
