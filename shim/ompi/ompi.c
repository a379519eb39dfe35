/* Open MPI's settings, and hooks that hide same-host ranks from its one-sided components. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "shim/ompi/ompi.h"
#include "shim/policy.h"

static void select_fabric(void)
{
    switch (policy.fabric) {
    case FABRIC_UCX:
        policy_override_variable("OMPI_MCA_pml", "ucx", "ob1 cm");
        /* By default, Open MPI selects UCX only if it has a high-speed transport. */
        policy_set_variable("OMPI_MCA_opal_common_ucx_tls", "any");
        policy_set_variable("OMPI_MCA_opal_common_ucx_devices", "any");
        break;
    case FABRIC_OFI:
        policy_override_variable("OMPI_MCA_pml", "cm", "ob1 ucx");
        policy_override_variable("OMPI_MCA_mtl", "ofi", "");
        policy_set_variable("OMPI_MCA_opal_common_ofi_provider_include", "tcp,tcp;ofi_rxm");
        policy_set_variable("OMPI_MCA_mtl_ofi_provider_include", "tcp,tcp;ofi_rxm");
        break;
    default:
        policy_override_variable("OMPI_MCA_pml", "ob1", "");
        /* With no connection yet, a waiting rank would spin, and poll only once in 10 ms. */
        if (shim_is_recorded())
            policy_set_variable("OMPI_MCA_mpi_event_tick_rate", "1");
    }
}

void ompi_apply_policy(void)
{
    if (policy.mpi.family != FAMILY_OPEN_MPI && policy.mpi.family != FAMILY_UNKNOWN)
        return;
    select_fabric();
    policy_override_variable("OMPI_MCA_btl", "self,tcp", "self tcp");
    policy_set_variable("OMPI_MCA_btl_tcp_if_exclude", ""); /* overrides parameter files */
    policy_set_variable("OMPI_MCA_btl_tcp_if_include", policy.iface);
    policy_set_variable("OMPI_MCA_btl_tcp_disable_family", "6");
    /* The wait policy intercepts poll and epoll, but not select. */
    unsetenv("OMPI_MCA_opal_event_include");
    policy_override_variable("OMPI_MCA_coll", "^sm,han,hcoll,ucc,xhc,acoll", "");
    policy_override_variable("OMPI_MCA_sharedfp", "^sm", "lockedfile individual");
    /* osc/sm stays for windows of one rank: see ompi_group_have_remote_peers below. */
    policy_override_variable("OMPI_MCA_osc", policy.mpi.major == 4 ? "sm,pt2pt" : "sm,rdma",
                             "sm pt2pt rdma");
    /* The other components create a test segment at start-up, which SIGKILL would leak. */
    policy_set_variable("OMPI_MCA_shmem", "mmap");
    policy_set_variable("OMPI_MCA_memory", "^patcher");
}

EXPORT int mca_base_var_check_exclusive(const char *project, const char *type_a,
                                        const char *component_a, const char *name_a,
                                        const char *type_b, const char *component_b,
                                        const char *name_b);

/* Open MPI fails if both if_include and if_exclude are set, even if one of them is empty. */
int mca_base_var_check_exclusive(const char *project, const char *type_a, const char *component_a,
                                 const char *name_a, const char *type_b, const char *component_b,
                                 const char *name_b)
{
    if (*policy.iface && type_a && strcmp(type_a, "btl") == 0)
        return 0;
    return NEXT(mca_base_var_check_exclusive)(project, type_a, component_a, name_a, type_b,
                                              component_b, name_b);
}

/* Each call advances the counter by more than one tick of the progress loop. */
static uint64_t get_fake_cycles(void)
{
    static _Atomic uint64_t cycles;

    return atomic_fetch_add(&cycles, 1 << 16);
}

bool opal_progress_set_yield_when_idle(bool yield);

void ompi_reduce_poll_overhead(void)
{
    uint64_t (**get_cycles)(void) = find_next_symbol("opal_timer_base_get_cycles");

    /* Each poll reads the time-stamp counter, which under rr costs more than a message. Besides the
     * progress loop, only the software performance counters use this function. */
    if (get_cycles)
        *get_cycles = get_fake_cycles;
    /* The wait policy yields more cheaply. When oversubscribed, Open MPI 5 ignores the variable. */
    if (NEXT(opal_progress_set_yield_when_idle))
        NEXT(opal_progress_set_yield_when_idle)(false);
}

EXPORT int ompi_comm_split_type(void *comm, int type, int key, void *info, void **result);
EXPORT bool ompi_group_have_remote_peers(void *group);
int ompi_comm_split(void *comm, int colour, int key, void **result, bool pass_on_topology);
int ompi_comm_free(void **comm);
int PMPI_Comm_test_inter(void *comm, int *flag);
int PMPI_Comm_rank(void *comm, int *rank);
int PMPI_Group_size(void *group, int *size);

/*
 * Open MPI has no NOLOCAL. osc/rdma shares memory among the ranks that this function groups, and
 * MPI_Comm_split_type calls it too, so each rank gets a group of its own.
 */
int ompi_comm_split_type(void *comm, int type, int key, void *info, void **result)
{
    int error = NEXT(ompi_comm_split_type)(comm, type, key, info, result), rank, inter;

    if (error || !policy.is_mpi_initialized || *result == find_next_symbol("ompi_mpi_comm_null"))
        return error;
    void *group = *result;
    NEXT(PMPI_Comm_test_inter)(group, &inter);
    NEXT(PMPI_Comm_rank)(group, &rank);
    if (inter)
        return 0;
    error = NEXT(ompi_comm_split)(group, rank, key, result, false);
    NEXT(ompi_comm_free)(&group);
    return error;
}

/* osc/sm accepts any window whose group has no remote peer. */
bool ompi_group_have_remote_peers(void *group)
{
    int size = 1;

    if (policy.is_mpi_initialized)
        NEXT(PMPI_Group_size)(group, &size);
    return size > 1 || NEXT(ompi_group_have_remote_peers)(group);
}
