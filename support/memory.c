/* Reads /proc/meminfo and the limits of this process's control groups. */
#include "support/memory.h"

#include <string.h>

#include "support/support.h"

uint64_t read_labeled_number(const char *path, const char *label)
{
    g_autofree char *text = NULL;
    const char *found = g_file_get_contents(path, &text, NULL, NULL) ? strstr(text, label) : NULL;

    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

/* Batch systems and containers limit memory through a control group, or one of its ancestors. */
static uint64_t read_control_group_limit(void)
{
    uint64_t lowest_limit = UINT64_MAX;
    g_autofree char *text = NULL;

    g_file_get_contents("/proc/self/cgroup", &text, NULL, NULL);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        bool is_version_1 = strstr(line, ":memory:");
        char *group = is_version_1 || g_str_has_prefix(line, "0::") ? strchr(line, '/') : NULL;

        for (char *end = group ? group + strlen(group) : NULL; end; end = strrchr(group, '/')) {
            *end = 0;
            g_autofree char *path =
                g_strdup_printf(is_version_1 ? "/sys/fs/cgroup/memory%s/memory.limit_in_bytes"
                                             : "/sys/fs/cgroup%s/memory.max",
                                group);
            uint64_t limit = read_labeled_number(path, "");

            lowest_limit = limit ? MIN(lowest_limit, limit) : lowest_limit;
        }
    }
    return lowest_limit;
}

uint64_t get_available_memory(void)
{
    uint64_t available = read_labeled_number("/proc/meminfo", "MemAvailable:") << 10;
    uint64_t limit = read_control_group_limit();

    return available ? MIN(available, limit) : limit;
}
