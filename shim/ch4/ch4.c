/* Settings for the MPICH family: one rank per node, and no offloading. */
#include <stdlib.h>

#include "common/message.h"
#include "shim/ch4/ch4.h"
#include "shim/policy.h"

void ch4_apply_policy(void)
{
    /* A library built with the device option needs no fake node map. */
    if (policy.mpi.device_option)
        policy_set_variable("RRMPI_NO_SHM", "1");
    else
        policy_override_variable("MPIR_CVAR_NOLOCAL", "1", "yes true on");
    policy_set_variable("MPIR_CVAR_ENABLE_HCOLL", "0");
    /* Cray MPICH's XPMEM and shared-memory collectives. */
    policy_override_variable("MPICH_SMP_SINGLE_COPY_MODE", "NONE", "");
    policy_override_variable("MPICH_SHARED_MEM_COLL_OPT", "0", "");
    if (policy.mpi.needs_rdma)
        print_job_message(
            "%s was built without TCP, so replay will fail. 'rrmpi doctor PROGRAM' has the fix.",
            policy.mpi.name);

    policy.yields_by_sleeping = policy.mpi.family == FAMILY_MPICH && shim_is_recorded();
    if (policy.yields_by_sleeping)
        policy_set_variable("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1");

    if (policy.fabric == FABRIC_TCP) {
        unsetenv("MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE"); /* conflicts with the next variable */
        policy_set_variable("MPIR_CVAR_CH3_INTERFACE_HOSTNAME", policy.address);
    } else if (policy.mpi.family == FAMILY_MPICH && policy.fabric != FABRIC_AUTO) {
        policy_set_variable("MPIR_CVAR_CH4_NETMOD",
                            settings[SETTING_FABRIC].choices[policy.fabric]);
    }
    if (getenv("MPIR_CVAR_OFI_USE_PROVIDER"))
        policy_override_variable("MPIR_CVAR_OFI_USE_PROVIDER", "tcp", "tcp ofi_rxm");

    if (policy.mpi.family == FAMILY_INTEL) {
        policy_override_variable("I_MPI_FABRICS", "ofi", "");
        policy_override_variable("I_MPI_OFI_PROVIDER", "tcp", "tcp");
        policy_override_variable("I_MPI_SHM", "off", "");
        /* Intel MPI ignores NOLOCAL, and shares memory at start-up whatever its settings. */
        pmi_hide_local_peers();
        /* Under srun, it would otherwise read the node map from Slurm's variables. */
        policy_set_variable("I_MPI_NODEMAP_ALGORITHM", "pmi_process_mapping");
    }
    if (policy.mpi.family == FAMILY_INTEL && shim_is_recorded()) {
        /* Intel MPI reads the time-stamp counter between batches of polls, which traps to rr.
         * Without I_MPI_COLL_DIRECT_PROGRESS, a batch in a collective is a single poll. */
        policy_set_variable("I_MPI_COLL_DIRECT_PROGRESS", "1");
        policy_set_variable("I_MPI_SPIN_COUNT", "512");
    }
}
