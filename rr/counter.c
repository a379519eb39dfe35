/* Reads what perf_event_open and sysfs say about the branch counter. */
#include "rr/counter.h"

#include <linux/perf_event.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/settings.h"
#include "support/files.h"

static int open_perf_event(unsigned type, unsigned config, bool in_kernel)
{
    struct perf_event_attr event = {
        .size = sizeof event, .type = type, .config = config, .exclude_kernel = !in_kernel};

    return (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
}

static bool can_open_perf_event(unsigned type, unsigned config, bool in_kernel)
{
    int fd = open_perf_event(type, config, in_kernel);

    return fd >= 0 && close(fd) == 0;
}

/* rr makes the same test, but only warns: a locked instruction must not count as speculated. */
static bool is_speclockmap_enabled(void)
{
    enum { SPECLOCKMAP_COMMIT_EVENT = 0x510825, LOCKED_INSTRUCTION_COUNT = 100 };
    static atomic_int target;
    uint64_t count = 0;

    if (!__builtin_cpu_is("amd"))
        return false;
    int fd = open_perf_event(PERF_TYPE_RAW, SPECLOCKMAP_COMMIT_EVENT, false);

    for (int i = 0; i < LOCKED_INSTRUCTION_COUNT; i++)
        target++;
    bool has_counted = read(fd, &count, sizeof count) == sizeof count && count;

    close(fd);
    return has_counted;
}

struct counter_probe probe_counter(void)
{
    return (struct counter_probe){
        .setting = setting_get_choice(SETTING_COUNTER),
        .paranoid_level = read_sysctl("/proc/sys/kernel/perf_event_paranoid"),
        .has_perf_events = can_open_perf_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, false),
        .has_branch_counter =
            can_open_perf_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, false),
        .has_context_switches =
            can_open_perf_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES, true),
        .has_speclockmap = is_speclockmap_enabled(),
        .has_efficiency_cores = access("/sys/devices/cpu_atom", F_OK) == 0,
    };
}

struct counter_obstacle find_counter_obstacle(const struct counter_probe *probe)
{
    if (probe->setting == COUNTER_NONE)
        return (struct counter_obstacle){"RRMPI_COUNTER is none", "Unset RRMPI_COUNTER."};
    if (!probe->has_perf_events)
        return (struct counter_obstacle){"perf events are forbidden", PERF_PERMISSION_FIX};
    if (!probe->has_branch_counter)
        return (struct counter_obstacle){"this host has no hardware branch counter",
                                         "Use bare metal, or a VM with a virtual PMU."};
    if (probe->has_speclockmap)
        return (struct counter_obstacle){
            "this AMD processor's SpecLockMap optimization makes branch counts unreliable",
            "As root, after each boot: run rr's scripts/zen_workaround.py."};
    if (probe->has_efficiency_cores && probe->setting != COUNTER_PMU)
        return (struct counter_obstacle){
            "rr cannot count branches on this processor's efficiency cores",
            "Bind the ranks to the CPUs in /sys/devices/cpu_core/cpus, and set RRMPI_COUNTER=pmu."};
    return (struct counter_obstacle){0};
}

bool is_mode_allowed(const struct counter_probe *probe, enum rr_mode mode)
{
    if (mode == RR_PMU)
        return !find_counter_obstacle(probe).cause;
    return probe->setting != COUNTER_PMU &&
           (probe->setting != COUNTER_NONE || mode == RR_COUNTERLESS);
}

bool is_counter_unreliable(const struct counter_probe *probe, enum rr_mode mode)
{
    struct counter_probe unforced = *probe;

    unforced.setting = COUNTER_AUTO;
    return mode == RR_PMU && find_counter_obstacle(&unforced).cause;
}
