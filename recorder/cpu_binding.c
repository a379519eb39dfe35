/* Distributes a host's cores among its ranks, with byte-range locks on a per-user file. */
#include "recorder/cpu_binding.h"

#include <fcntl.h>
#include <sched.h>

#include "support/files.h"

static int lock_fd = -1;

bool core_reserve(int *core, GError **error)
{
    g_autofree char *path = get_host_path("cores", error);
    cpu_set_t allowed;

    if (!path)
        return false;
    lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock_fd < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return set_error(error, "cannot choose a core through %s: %m.", path);
    /* The Nth rank on a core locks byte N * CPU_SETSIZE + core. */
    for (off_t offset = 0;; offset++) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = offset, .l_len = 1};

        *core = (int)(offset % CPU_SETSIZE);
        if (CPU_ISSET(*core, &allowed) &&
            (fcntl(lock_fd, F_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES)))
            return true;
    }
}

bool core_is_exclusive(int core)
{
    enum { CHECKED_ROW_COUNT = 4 };

    for (off_t row = 0; row < CHECKED_ROW_COUNT; row++) {
        struct flock lock = {.l_type = F_WRLCK, .l_start = row * CPU_SETSIZE + core, .l_len = 1};

        if (fcntl(lock_fd, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK)
            return false;
    }
    return true;
}
