/* The ranks of a host count their stored bytes in the length of one file, a byte for each step. */
#include "shim/log/budget.h"

#include <sys/utsname.h>

#include "common/payload_format.h"
#include "common/settings.h"
#include "shim/libc.h"
#include "shim/log/log_file.h"

enum { STEP_SIZE = 4 << 20, RANK_STEPS = 64, HOST_STEPS = 1024 };

bool budget_is_zero(void)
{
    int choice = setting_get_choice(SETTING_PAYLOADS);

    return (choice == PAYLOADS_REMOTE || choice == PAYLOADS_NONE) && log_file_is_available();
}

/* Returns the steps that this host has stored, or 0 if they cannot be counted. */
static off_t add_host_step(void)
{
    int saved_errno = errno;
    struct utsname host;
    char path[PATH_MAX];

    uname(&host);
    snprintf(path, sizeof path, "%s/" HOST_COUNTER_PREFIX "%s", getenv(ENV_JOB), host.nodename);
    int fd = get_libc()->open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    off_t count = get_libc()->write(fd, "", 1) == 1 ? lseek(fd, 0, SEEK_CUR) : 0;

    get_libc()->close(fd);
    errno = saved_errno;
    return count;
}

static uint64_t get_step_size(void)
{
    const char *budget = getenv(ENV_PAYLOAD_BUDGET);

    if (!log_file_is_available() || !getenv(ENV_JOB) ||
        setting_get_choice(SETTING_PAYLOADS) != PAYLOADS_AUTO)
        return UINT64_MAX;
    return budget ? strtoull(budget, NULL, 10) / RANK_STEPS + 1 : STEP_SIZE;
}

bool budget_add_stored_bytes(size_t size)
{
    static uint64_t step_size, step_count, uncounted_size;
    static bool is_exceeded;

    if (!step_size)
        step_size = get_step_size();
    for (uncounted_size += size; uncounted_size >= step_size && !is_exceeded;
         uncounted_size -= step_size)
        is_exceeded = add_host_step() >= HOST_STEPS || ++step_count >= RANK_STEPS;
    return is_exceeded;
}
