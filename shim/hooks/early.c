/*
 * Variables that libraries read in their constructors, which run before the shim's. The getenv hook
 * sets them all at the first lookup of a name with one of their prefixes.
 */
#include <string.h>

#include "shim/devices.h"
#include "shim/libc.h"

static const char *const early_settings[][2] = {
    /* No RDMA, CMA or GPU module. tcp and self are built in. */
    {"UCX_MODULES", "none"},
    /* These hooks patch libc's mmap, where rr patches too. */
    {"UCX_MEM_EVENTS", "no"},
    {"UCX_MEMTYPE_CACHE", "no"},
    {"UCX_RCACHE_ENABLE", "no"},
    {"UCX_VFS_ENABLE", "no"},
    /* UCX would warn about variables that its version or modules do not support. */
    {"UCX_WARN_UNUSED_ENV_VARS", "n"},
    /* rr runs one thread at a time, so a spinning thread only delays the others. */
    {"OMP_WAIT_POLICY", "passive"},
    {"GOMP_SPINCOUNT", "0"},
    {"KMP_BLOCKTIME", "0"},
    {"OPENBLAS_THREAD_TIMEOUT", "4"},
};

EXPORT char *getenv(const char *name)
{
    static const char *const prefixes[] = {"UCX_", "OMP_", "GOMP_", "KMP_", "OPENBLAS_"};
    static atomic_bool applied;

    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes && !applied; i++) {
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) != 0 || !shim_is_active())
            continue;
        for (size_t j = 0; j < sizeof early_settings / sizeof *early_settings; j++)
            if (shim_is_recorded() || strncmp(early_settings[j][0], "UCX_", strlen("UCX_")) == 0)
                setenv(early_settings[j][0], early_settings[j][1], 1);
        applied = true;
        if (can_use_gpu())
            setenv("UCX_MODULES", "cuda,rocm,ze", 1);
    }
    return get_libc()->getenv(name);
}
