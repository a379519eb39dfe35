/* Restricts UCX to TCP, and works around its defects on that transport. */
#include "shim/ucx/ucx.h"

#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdint.h>
#include <string.h>

#include "shim/devices.h"
#include "shim/policy.h"

void ucx_apply_policy(void)
{
    if (can_use_gpu()) {
        /* These copy between a process's own GPU and host memory. UCX has at most some of them. */
        policy_override_variable("UCX_TLS", "tcp,self,cuda_copy,rocm_copy,ze_copy",
                                 "tcp self cuda_copy rocm_copy ze_copy");
        policy_set_variable("UCX_WARN_INVALID_CONFIG", "n");
    } else {
        policy_override_variable("UCX_TLS", "tcp,self", "tcp self");
    }
    policy_set_variable("UCX_NET_DEVICES", policy.iface);
}

/*
 * UCX 1.20 searches only the main routing table, finds no route to 127.0.0.1, and refuses to
 * connect. 1.20.0 calls the first function, whose last argument differs between versions; 1.20.1
 * calls the second.
 */
EXPORT int ucs_netlink_route_exists(int iface, const struct sockaddr *peer, uintptr_t option);
EXPORT int ucs_netlink_is_best_route(int iface, const struct sockaddr *peer);

int ucs_netlink_route_exists(int iface, const struct sockaddr *peer, uintptr_t option)
{
    return NEXT(ucs_netlink_route_exists)(iface, peer, option) || policy.loopback;
}

int ucs_netlink_is_best_route(int iface, const struct sockaddr *peer)
{
    return policy.loopback || NEXT(ucs_netlink_is_best_route)(iface, peer);
}

/* ucs_status_t is a one-byte enum, with 0 for success. */
EXPORT int8_t ucs_netif_ioctl(const char *iface, unsigned long request, struct ifreq *result);

/* Caches results: UCX repeats a few ioctls hundreds of times, each costing four ptrace stops. */
int8_t ucs_netif_ioctl(const char *iface, unsigned long request, struct ifreq *result)
{
    static THREAD_LOCAL struct {
        unsigned long request;
        int8_t status;
        struct ifreq result;
    } cache[8];
    size_t index = request % (sizeof cache / sizeof *cache);

    if (!shim_is_recorded() || strcmp(iface, policy.iface) != 0)
        return NEXT(ucs_netif_ioctl)(iface, request, result);
    if (cache[index].request == request) {
        *result = cache[index].result;
        return cache[index].status;
    }
    cache[index].status = NEXT(ucs_netif_ioctl)(iface, request, result);
    cache[index].result = *result;
    /* SIOCETHTOOL returns its data through a pointer, so a success cannot be cached. */
    cache[index].request = request == SIOCETHTOOL && cache[index].status == 0 ? 0 : request;
    return cache[index].status;
}

EXPORT int8_t ucp_worker_create(void *context, const void *parameters, void **worker);
EXPORT void ucp_worker_destroy(void *worker);

/* MPICH creates one worker per virtual interface, up to 64. */
static void *_Atomic workers[64];
static void *_Atomic *const workers_end = workers + sizeof workers / sizeof *workers;

static void replace_worker(void *old, void *new)
{
    for (void *_Atomic *slot = workers; slot < workers_end; slot++)
        if (atomic_compare_exchange_strong(slot, &(void *){old}, new))
            return;
}

int8_t ucp_worker_create(void *context, const void *parameters, void **worker)
{
    int8_t status = NEXT(ucp_worker_create)(context, parameters, worker);

    if (status == 0 && shim_is_mpi_code(CALLER()))
        replace_worker(NULL, *worker);
    return status;
}

void ucp_worker_destroy(void *worker)
{
    replace_worker(worker, NULL);
    NEXT(ucp_worker_destroy)(worker);
}

bool ucx_is_mpi_worker(const void *worker)
{
    for (void *_Atomic *slot = workers; slot < workers_end; slot++)
        if (*slot == worker)
            return true;
    return false;
}

bool ucx_progress_workers(void)
{
    bool has_worker = false;

    for (void *_Atomic *slot = workers; slot < workers_end; slot++) {
        if (*slot) {
            ucp_worker_progress(*slot);
            has_worker = true;
        }
    }
    return has_worker;
}
