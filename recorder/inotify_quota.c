/* Each supervisor that has an instance locks one byte of a per-user file until it exits. */
#include "recorder/inotify_quota.h"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "support/files.h"

int open_inotify_within_quota(void)
{
    /* The first limit is that of this user namespace. */
    int quota = MIN(read_sysctl("/proc/sys/user/max_inotify_instances"),
                    read_sysctl("/proc/sys/fs/inotify/max_user_instances")) /
                2;
    g_autofree char *path = get_host_path("inotify", NULL);
    int lock_fd = path ? open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) : -1;

    for (int index = 0; lock_fd >= 0 && index < quota; index++)
        if (fcntl(lock_fd, F_SETLK,
                  &(struct flock){.l_type = F_WRLCK, .l_start = index, .l_len = 1}) == 0)
            return inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    close(lock_fd);
    return -1;
}
