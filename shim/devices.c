/* Recognises GPUs and RDMA devices by their device files. */
#include "shim/devices.h"

#include <glob.h>
#include <string.h>

#include "shim/libc.h"

bool is_gpu_device(const char *path)
{
    /* rr refuses most of the first two itself, with no message. Then AMD's, and WSL's. */
    static const char *const prefixes[] = {"/dev/nvidia", "/dev/dri/", "/dev/kfd", "/dev/dxg"};

    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static bool has_matching_file(const char *pattern)
{
    int saved_errno = errno;
    glob_t paths;
    bool has_match = glob(pattern, GLOB_BRACE, NULL, &paths) == 0;

    globfree(&paths);
    errno = saved_errno;
    return has_match;
}

bool can_use_gpu(void)
{
    return !shim_is_recorded() && has_matching_file("/dev/{nvidiactl,dri/renderD,kfd,dxg}*");
}

void report_rdma_devices(void)
{
    if (has_matching_file("/dev/{infiniband/uverbs,cxi,hfi1_}*"))
        shim_report_difference(DIFFERENCE_HIDDEN_RDMA);
}
