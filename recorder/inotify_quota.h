/* A user has 128 inotify instances by default, which a host's ranks must not use up. */
#pragma once

/* Returns a nonblocking instance, or -1 if this user's supervisors already have half of them. */
int open_inotify_within_quota(void);
