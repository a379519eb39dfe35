/*
 * Part of librrmpi-hooks.so. After each connect and accept, rr searches the host's table of TCP
 * sockets for addresses that only `rr dump` shows. The table grows with the square of the number of
 * ranks, so this hides it, which rr tolerates.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/interpose.h"

EXPORT FILE *fopen(const char *path, const char *mode)
{
    /* common/tcp_peer.c needs the table, and passes another mode. */
    if (strcmp(mode, "r") != 0 ||
        (strcmp(path, "/proc/net/tcp") != 0 && strcmp(path, "/proc/net/tcp6") != 0))
        return NEXT(fopen)(path, mode);
    errno = EACCES;
    return NULL;
}
