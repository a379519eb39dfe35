/*
 * Hides RDMA devices. rr cannot record a device's DMA writes, and even querying one uses an ioctl
 * that aborts rr. UCX and libfabric probe devices that they are configured not to use.
 */
#include "shim/devices.h"
#include "shim/libc.h"
#include "shim/wait/wait.h"

EXPORT void **ibv_get_device_list(int *count);
EXPORT void *rdma_create_event_channel(void);

void **ibv_get_device_list(int *count)
{
    if (!shim_is_active())
        return NEXT(ibv_get_device_list)(count);
    if (!wait_is_in_call())
        report_rdma_devices();
    if (count)
        *count = 0;
    return calloc(1, sizeof(void *)); /* ibv_free_device_list frees it */
}

void *rdma_create_event_channel(void)
{
    if (!shim_is_active())
        return NEXT(rdma_create_event_channel)();
    if (!wait_is_in_call())
        report_rdma_devices();
    errno = ENODEV;
    return NULL;
}
