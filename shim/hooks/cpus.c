/*
 * rr reports one CPU set, of at most 128 CPUs, as both the affinity mask and the online CPUs.
 * These hooks restore the two native counts, from which runtimes size their thread pools.
 *
 * Allocators and sanitizers call them before dlsym works, so only the last one may use it.
 */
#include <sched.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "common/settings.h"
#include "shim/libc.h"

/* glibc exports this alias of sysconf, but declares it only from 2.34. */
long __sysconf(
    int name); /* NOLINT(bugprone-reserved-identifier,readability-redundant-declaration) */

/* Returns 0 if `variable` is not set, as in a process that `rrmpi record` did not start. */
static int get_native_count(const char *variable)
{
    const char *text = secure_getenv(variable);

    return text ? (int)strtol(text, NULL, 10) : 0;
}

EXPORT long sysconf(int name)
{
    int count = name == _SC_NPROCESSORS_ONLN ? get_native_count(ENV_ONLINE_CPUS) : 0;

    return count ? count : __sysconf(name);
}

EXPORT int get_nprocs(void)
{
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

static void extend_mask(size_t size, cpu_set_t *mask)
{
    int missing_count = get_native_count(ENV_ALLOWED_CPUS) - CPU_COUNT_S(size, mask);

    for (size_t cpu = 0; missing_count > 0 && cpu < size * CHAR_BIT; cpu++) {
        missing_count -= !CPU_ISSET_S(cpu, size, mask);
        CPU_SET_S(cpu, size, mask);
    }
}

EXPORT int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *mask)
{
    long length = syscall(SYS_sched_getaffinity, pid, MIN(size, INT_MAX), mask);

    if (length < 0)
        return -1;
    memset((char *)mask + length, 0, size - length);
    if (pid == 0 || pid == getpid())
        extend_mask(size, mask);
    return 0;
}

EXPORT int pthread_getaffinity_np(pthread_t thread, size_t size, cpu_set_t *mask)
{
    int error = NEXT(pthread_getaffinity_np)(thread, size, mask);

    if (!error)
        extend_mask(size, mask);
    return error;
}
