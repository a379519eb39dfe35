/* Preloaded into rr. Rejects binding to the CPU $MISSING_CPU, like a host that lacks it. */
#define _GNU_SOURCE
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *cpus)
{
    if (CPU_COUNT_S(size, cpus) != 1 || !CPU_ISSET_S(atoi(getenv("MISSING_CPU")), size, cpus))
        return syscall(SYS_sched_setaffinity, pid, size, cpus);
    fclose(fopen("rejected", "w"));
    errno = EINVAL;
    return -1;
}
