/*
 * Preloaded into rrmpi. Once the file KILL_AFTER_FILE exists, kills it in the KILL_AT_CALL-th call
 * of rename or pwrite. That pwrite writes half of its bytes.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_last_call(void)
{
    static int call_count;

    return strcmp(program_invocation_short_name, "rrmpi") == 0 &&
           access(getenv("KILL_AFTER_FILE"), F_OK) == 0 &&
           ++call_count == atoi(getenv("KILL_AT_CALL"));
}

int rename(const char *old_path, const char *new_path)
{
    if (is_last_call())
        raise(SIGKILL);
    return syscall(SYS_rename, old_path, new_path);
}

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset)
{
    int is_last = is_last_call();
    ssize_t written = syscall(SYS_pwrite64, fd, bytes, is_last ? size / 2 : size, offset);

    if (is_last)
        raise(SIGKILL);
    return written;
}
