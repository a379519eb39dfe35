/*
 * librrmpi-counterless.so, preloaded into rr itself where there is no branch counter. It gives rr
 * counters that always read 0, so rr distinguishes execution points by their registers alone.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/interpose.h"

enum {
    SELF_TEST_BRANCHES = 500,  /* the count that rr's counter self-test expects */
    ZEN_LOCK_EVENT = 0x510825, /* an event that must not count during another test */
};

static long open_fake_counter(const struct perf_event_attr *event, pid_t pid)
{
    if (pid == 0 && event->sample_period == 0 && event->config != ZEN_LOCK_EVENT)
        return eventfd(SELF_TEST_BRANCHES, EFD_CLOEXEC);
    return open("/dev/zero", O_RDONLY | O_CLOEXEC);
}

EXPORT long syscall(long number, ...)
{
    long arguments[6];
    va_list list;

    va_start(list, number);
    for (int i = 0; i < 6; i++)
        arguments[i] = va_arg(list, long);
    va_end(list);

    const struct perf_event_attr *event =
        number == SYS_perf_event_open ? (void *)arguments[0] : NULL;
    if (event && event->type != PERF_TYPE_SOFTWARE)
        return open_fake_counter(event, (pid_t)arguments[1]);
    long result = NEXT(syscall)(number, arguments[0], arguments[1], arguments[2], arguments[3],
                                arguments[4], arguments[5]);
    /* With perf events forbidden altogether, rr opens this one even if its use is disabled. */
    if (event && result < 0 && event->config == PERF_COUNT_SW_DUMMY)
        return open_fake_counter(event, -1);
    return result;
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
    va_list list;

    va_start(list, request);
    void *argument = va_arg(list, void *);
    va_end(list);
    int result = NEXT(ioctl)(fd, request, argument);
    return result < 0 && errno == ENOTTY && _IOC_TYPE(request) == _IOC_TYPE(PERF_EVENT_IOC_ENABLE)
               ? 0
               : result;
}
