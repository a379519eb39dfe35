/* Restricts libfabric to TCP. */
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include "shim/ofi/ofi.h"
#include "shim/policy.h"

void ofi_apply_policy(void)
{
    policy_override_variable("FI_PROVIDER", "tcp", "tcp ofi_rxm");
    policy_set_variable("FI_TCP_IFACE", policy.iface);
    policy_set_variable("FI_TCP_IO_URING", "0");
    /* By default, all later messages are blocked behind the 65th that has no posted receive. */
    policy_set_variable("FI_TCP_MAX_SAVED", "2147483647");
    /* The monitors of the registration cache patch libc or use userfaultfd, which rr refuses. */
    policy_set_variable("FI_MR_CACHE_MONITOR", "disabled");
    policy_set_variable("FI_MR_CACHE_MAX_COUNT", "0");
}

/* Open MPI requests FI_REMOTE_COMM even on one host, which libfabric rejects for loopback. */
EXPORT int getifaddrs(struct ifaddrs **list)
{
    int result = NEXT(getifaddrs)(list);

    if (result == 0 && policy.loopback && policy.mpi.family == FAMILY_OPEN_MPI &&
        strstr(shim_get_library_path(CALLER()), "/libfabric.so"))
        for (struct ifaddrs *iface = *list; iface; iface = iface->ifa_next)
            iface->ifa_flags &= ~IFF_LOOPBACK;
    return result;
}
