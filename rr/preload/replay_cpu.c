/*
 * Part of librrmpi-hooks.so. Replay binds itself to the recorded CPU, which a login node or a
 * cpuset may not have. rr then fails, or changes the CPU number that the program reads through
 * rseq. This hook binds it to an available CPU instead, and rr still reports the recorded number.
 */
#include <errno.h>
#include <sched.h>

#include "common/interpose.h"

static int find_nth_cpu(const cpu_set_t *cpus, size_t size, int index)
{
    int cpu = 0;

    while (!CPU_ISSET_S(cpu, size, cpus) || index-- > 0)
        cpu++;
    return cpu;
}

EXPORT int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *requested)
{
    int result = NEXT(sched_setaffinity)(pid, size, requested);
    cpu_set_t cpus;

    if (result == 0 || errno != EINVAL || pid != 0 || CPU_COUNT_S(size, requested) != 1 ||
        sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return result;
    /* Ranks that had different CPUs are spread over the available ones. */
    int cpu = find_nth_cpu(&cpus, sizeof cpus, find_nth_cpu(requested, size, 0) % CPU_COUNT(&cpus));

    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    return NEXT(sched_setaffinity)(0, sizeof cpus, &cpus);
}
