/* Handlers for MPI initialisation and finalization. */
#include <unistd.h>

#include "common/durable_format.h"
#include "common/supervisor_message.h"
#include "shim/ch4/ch4.h"
#include "shim/guard/guard.h"
#include "shim/ompi/ompi.h"
#include "shim/pmpi/function.h"
#include "shim/pmpi/local_peers.h"
#include "shim/pmpi/output.h"
#include "shim/policy.h"
#include "shim/policy/apply.h"
#include "shim/wait/wait.h"

/* MPI_T also reads the library's environment variables, and may be initialised first. */
int pmpi_init_tool_interface(struct pmpi_call *call)
{
    policy_apply();
    return pmpi_forward(call);
}

int pmpi_init(struct pmpi_call *call)
{
    sleep_loop_set_backoff(true);
    int result = pmpi_init_tool_interface(call);

    sleep_loop_set_backoff(false);
    if (result == 0 && !atomic_exchange(&policy.is_mpi_initialized, true)) {
        bool has_dedicated_core = false;

        /* At this point, the other ranks are bound to their cores. */
        supervisor_query(&(struct supervisor_message){.kind = SUPERVISOR_READY},
                         &has_dedicated_core);
        wait_set_dedicated_core(has_dedicated_core);
        output_enable_bursts();
        if (policy.mpi.family == FAMILY_OPEN_MPI && shim_is_recorded())
            ompi_reduce_poll_overhead();
    }
    if (result == 0 && !has_arg(call, SESSION))
        local_peers_connect();
    return result;
}

/* The launcher may respond by killing every rr, so each gets time to save its buffered calls. */
int pmpi_abort(struct pmpi_call *call)
{
    if (shim_is_recorded())
        usleep(FAILURE_DELAY_US);
    return pmpi_forward(call);
}

int pmpi_finalize(struct pmpi_call *call)
{
    guard_check_mappings();
    pmi_set_ucx_progress(policy.mpi.family == FAMILY_MPICH || policy.mpi.family == FAMILY_UNKNOWN);
    sleep_loop_set_backoff(true);
    int result = pmpi_forward(call);
    sleep_loop_set_backoff(false);
    pmi_set_ucx_progress(false);
    return result;
}
