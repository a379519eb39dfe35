/*
 * Turns MPI's GPU support off in a recorded rank. A rank that is not recorded keeps it, so it can
 * pass GPU buffers to MPI, which copies them through host memory for TCP.
 */
#include "shim/libc.h"
#include "shim/policy.h"

/* hwloc's components that start a GPU runtime to list its devices. */
#define HWLOC_EXCLUSIONS "-cuda,-nvml,-opencl,-rsmi,-levelzero,-gl"

void disable_gpu_support(void)
{
    const char *components = getenv("HWLOC_COMPONENTS");
    char exclusions[512];

    snprintf(exclusions, sizeof exclusions, HWLOC_EXCLUSIONS "%s%s", components ? "," : "",
             components ? components : "");
    policy_set_variable("HWLOC_COMPONENTS", exclusions);
    policy_set_variable("FI_HMEM", "system");
    policy_set_variable("MPIR_CVAR_ENABLE_GPU", "0");
    policy_override_variable("MPICH_GPU_SUPPORT_ENABLED", "0", ""); /* Cray MPICH */
    policy_set_variable("I_MPI_OFFLOAD", "0");
    policy_set_variable("OMPI_MCA_opal_cuda_support", "0"); /* Open MPI 4 */
    policy_set_variable("OMPI_MCA_accelerator", "null");
}
