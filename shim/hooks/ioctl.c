/*
 * rr assumes that an ioctl it does not know writes no memory, so replay diverges if one does. If
 * the request's direction bits say that it writes, rr aborts. So the supervisor makes the file
 * systems' requests that MPI-IO needs, and any other unknown request fails with ENOTTY.
 */
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/if_tun.h>
#include <linux/perf_event.h>
#include <linux/random.h>
#include <linux/sockios.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "common/ioctl_proxy.h"
#include "common/message.h"
#include "shim/libc.h"

/* Versions of Lustre define the same request with different sizes and directions. */
#define LUSTRE(number) _IO('f', number)
#define LUSTRE_MDC(number) _IO('i', number)
#define XFS(number) _IO('X', number)

/* clang-format off */
/* These write no memory, or prepare_ioctl in rr's record_syscall.cc records what they write. */
static const unsigned recordable_requests[] = {
    FIOASYNC, FIOCLEX, FIONBIO, FIONCLEX, FIONREAD,

    TCFLSH, TCGETA, TCGETS, TCSBRK, TCSBRKP, TCSETA, TCSETAF, TCSETAW, TCSETS, TCSETSF, TCSETSW,
    TCXONC, TIOCCBRK, TIOCEXCL, TIOCGETD, TIOCGEXCL, TIOCGPGRP, TIOCGPKT, TIOCGPTLCK, TIOCGPTN,
    TIOCGPTPEER, TIOCGSID, TIOCGWINSZ, TIOCNOTTY, TIOCNXCL, TIOCOUTQ, TIOCPKT, TIOCSBRK, TIOCSCTTY,
    TIOCSETD, TIOCSPGRP, TIOCSPTLCK, TIOCSWINSZ,

    SIOCBONDINFOQUERY, SIOCETHTOOL, SIOCGIFADDR, SIOCGIFBRDADDR, SIOCGIFCONF, SIOCGIFDSTADDR,
    SIOCGIFFLAGS, SIOCGIFHWADDR, SIOCGIFINDEX, SIOCGIFMAP, SIOCGIFMETRIC, SIOCGIFMTU, SIOCGIFNAME,
    SIOCGIFNETMASK, SIOCGIFPFLAGS, SIOCGIFTXQLEN, SIOCGMIIPHY, SIOCGMIIREG, SIOCSIFADDR,
    SIOCSIFFLAGS, SIOCSIFMTU, SIOCSIFNETMASK, TUNSETIFF,

    BLKBSZGET, BLKGETSIZE, BLKGETSIZE64, BLKIOMIN, BLKIOOPT, BLKPBSZGET, BLKSSZGET, RNDGETENTCNT,
    FICLONE, FICLONERANGE, FS_IOC_FIEMAP, FS_IOC_FSGETXATTR, FS_IOC_FSSETXATTR, FS_IOC_GETFLAGS,
    FS_IOC_GETVERSION, FS_IOC_SETFLAGS,

    PERF_EVENT_IOC_DISABLE, PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_ID, PERF_EVENT_IOC_PERIOD,
    PERF_EVENT_IOC_REFRESH, PERF_EVENT_IOC_RESET, PERF_EVENT_IOC_SET_OUTPUT,

    _IOW('f', 158, long), /* LL_IOC_GROUP_LOCK */
    _IOW('f', 159, long), /* LL_IOC_GROUP_UNLOCK */
};

/* The argument of these is the address of one buffer, which contains no pointer. */
static const unsigned proxied_requests[] = {
    FIBMAP, FIGETBSZ, FIOQSIZE,
    LUSTRE(151),    /* LL_IOC_GETFLAGS */
    LUSTRE(152),    /* LL_IOC_SETFLAGS */
    LUSTRE(153),    /* LL_IOC_CLRFLAGS */
    LUSTRE(154),    /* LL_IOC_LOV_SETSTRIPE */
    LUSTRE(155),    /* LL_IOC_LOV_GETSTRIPE */
    LUSTRE(168),    /* LL_IOC_GETOBDCOUNT */
    LUSTRE(173),    /* LL_IOC_PATH2FID */
    LUSTRE(250),    /* LL_IOC_LADVISE */
    LUSTRE_MDC(21), /* IOC_MDC_GETFILESTRIPE, which llapi_file_get_stripe makes */
    XFS(30),        /* XFS_IOC_DIOINFO */
    XFS(42),        /* XFS_IOC_RESVSP64 */
};
/* clang-format on */

#define CONTAINS(array, request) contains_request(array, sizeof(array) / sizeof *(array), request)

static bool contains_request(const unsigned *requests, size_t count, unsigned request)
{
    for (size_t i = 0; i < count; i++)
        if (requests[i] == request)
            return true;
    return false;
}

/* A device driver may give the same number another meaning. */
static bool can_be_proxied(int fd, unsigned request)
{
    struct stat file;

    return CONTAINS(proxied_requests, _IO(_IOC_TYPE(request), _IOC_NR(request))) &&
           fstat(fd, &file) == 0 && (S_ISREG(file.st_mode) || S_ISDIR(file.st_mode));
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;
    int result;

    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (CONTAINS(recordable_requests, request) || !shim_is_recorded())
        return get_libc()->ioctl(fd, request, argument);
    if (fcntl(fd, F_GETFD) < 0)
        return -1;
    if (can_be_proxied(fd, request) && ioctl_proxy_call(fd, request, argument, &result))
        return result;
    print_debug_message("refused ioctl 0x%x from %s", (unsigned)request,
                        shim_get_library_path(CALLER()));
    shim_report_difference(DIFFERENCE_REFUSED_IOCTL);
    errno = ENOTTY;
    return -1;
}
