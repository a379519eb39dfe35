/* Chooses the fabric for this process's MPI library, and applies each back end's settings. */
#include "shim/policy/apply.h"

#include <string.h>

#include "common/launcher.h"
#include "common/message.h"
#include "common/supervisor_message.h"
#include "shim/ch4/ch4.h"
#include "shim/devices.h"
#include "shim/libc.h"
#include "shim/ofi/ofi.h"
#include "shim/ompi/ompi.h"
#include "shim/policy.h"
#include "shim/ucx/ucx.h"

static enum fabric choose_fabric(const struct mpi_identity *mpi)
{
    int requested = setting_get_choice(SETTING_FABRIC);
    const char *const *names = settings[SETTING_FABRIC].choices;
    const char *netmod = getenv("MPIR_CVAR_CH4_NETMOD");
    char available[64];

    if (requested == FABRIC_AUTO) {
        for (int fabric = FABRIC_OFI; netmod && fabric < FABRIC_COUNT; fabric++)
            if (mpi->family == FAMILY_MPICH && mpi->fabrics >> fabric & 1 &&
                strcasecmp(netmod, names[fabric]) == 0)
                return fabric;
        return mpi->default_fabric;
    }
    if (!(mpi->fabrics >> requested & 1))
        shim_fail("%s has no %s fabric. It has: %s.", mpi->name, names[requested],
                  setting_list_choices(SETTING_FABRIC, mpi->fabrics | 1U << FABRIC_AUTO, available,
                                       sizeof available));
    return requested;
}

static void apply_settings(void)
{
    struct supervisor_message message = {.kind = SUPERVISOR_MPI};
    char error[256];

    /* Under `rrmpi record`, the command has already reported misspelled variables. */
    if (!settings_check(!getenv(ENV_JOB), error, sizeof error))
        shim_fail("%s", error);
    policy.mpi = identify_mpi(find_next_symbol);
    policy.fabric = choose_fabric(&policy.mpi);
    choose_interface();
    apply_native_eager_limit();
    /* Between hosts, MPI itself would use an RDMA device. */
    if (!launcher_get_info().is_single_host)
        report_rdma_devices();

    if (shim_is_recorded())
        disable_gpu_support();

    /* Apply every back end: an unknown MPI is probably derived from a known one. */
    ch4_apply_policy();
    ofi_apply_policy();
    ompi_apply_policy();
    ucx_apply_policy();
    policy_override_variable("PMIX_MCA_gds", "hash", "");

    if (*policy.overrides)
        print_job_message("rr cannot replay shared memory or RDMA, so this job replaces %s.",
                          policy.overrides);
    snprintf(message.text, sizeof message.text, "%s", policy.mpi.name);
    snprintf(message.detail, sizeof message.detail, "%s",
             settings[SETTING_FABRIC].choices[policy.fabric]);
    print_debug_message("%s, fabric %s, interface %s", message.text, message.detail, policy.iface);
    supervisor_send(&message);
}

void policy_apply(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, apply_settings);
}
