/*
 * Preloaded into a job, this behaves like Lustre 2.12 on Linux 4.18: it has the layout ioctls, and
 * no fallocate, splice to a file or copying TCP_ZEROCOPY_RECEIVE. MOCK_FLOCK is the mount option:
 * with noflock, flock fails, and with localflock, no lock conflicts with another process's.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

/* struct lov_user_md_v1, in words. Each stripe adds a struct lov_user_ost_data_v1. */
enum { LAYOUT_WORDS = 8, STRIPE_WORDS = 6, STRIPE_SIZE_INDEX = 6, STRIPE_COUNT_INDEX = 7 };

static int fail_with(int error)
{
    errno = error;
    return -1;
}

int fallocate(int fd, int mode, off_t offset, off_t size)
{
    return fail_with(EOPNOTSUPP);
}

int fallocate64(int fd, int mode, off_t offset, off_t size) __attribute__((alias("fallocate")));

ssize_t splice(int from, off_t *from_offset, int to, off_t *to_offset, size_t size, unsigned flags)
{
    struct stat file;

    if (fstat(to, &file) != 0 || !S_ISREG(file.st_mode))
        return NEXT(splice)(from, from_offset, to, to_offset, size, flags);
    close(creat("splice-failed", 0600));
    return fail_with(EINVAL);
}

int getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
    return level == IPPROTO_TCP && name == TCP_ZEROCOPY_RECEIVE
               ? fail_with(EINVAL)
               : NEXT(getsockopt)(fd, level, name, value, size);
}

int flock(int fd, int operation)
{
    return strcmp(getenv("MOCK_FLOCK") ?: "", "localflock") == 0 ? 0 : fail_with(ENOSYS);
}

/* A layout is much larger than the size in the request's number. */
static int write_layout(uint32_t *layout, uint32_t stripe_count)
{
    for (uint32_t i = 0; i < LAYOUT_WORDS + stripe_count * STRIPE_WORDS; i++)
        layout[i] = i + 1;
    layout[STRIPE_SIZE_INDEX] = 1 << 20;
    layout[STRIPE_COUNT_INDEX] = stripe_count;
    return 0;
}

/* Under rr, this library precedes the shim, whereas the kernel that it stands for follows it. */
int ioctl(int fd, unsigned long request, uint32_t *argument)
{
    static uint32_t stripe_count;

    switch (getenv("RUNNING_UNDER_RR") ? 0 : request) {
    case 0x4008669a: /* LL_IOC_LOV_SETSTRIPE */
        return stripe_count ? fail_with(EEXIST)
                            : write_layout(argument, stripe_count = argument[STRIPE_COUNT_INDEX]);
    case 0x4008669b: /* LL_IOC_LOV_GETSTRIPE */
        return write_layout(argument, stripe_count);
    case 0xc0086915: /* IOC_MDC_GETFILESTRIPE: the input is a name in the directory `fd` */
        return faccessat(fd, (char *)argument, F_OK, 0) ?: write_layout(argument, stripe_count);
    default:
        return NEXT(ioctl)(fd, request, argument);
    }
}
