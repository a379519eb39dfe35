/* Yields the CPU under rr, to other processes or to other threads. */
#include <string.h>
#include <sys/syscall.h>

#include "common/settings.h"
#include "common/yield_stub.h"
#include "shim/libc.h"
#include "shim/wait/wait.h"

/*
 * rr's page has a stub that makes an untraced system call while recording, and returns 0 in replay.
 * The page differs between the two, so it is read through a system call.
 */
bool has_record_only_stub(void)
{
    /* At 0x70000012: the replay-only stub, the record-only stub, a third, and the replay flag. */
    static const unsigned char expected[] = {0x31, 0xc0, 0xc3, 0x0f, 0x05, 0xc3, 0x0f, 0x05,
                                             0xc3, 0,    0,    0,    0,    0xff, 0xff};
    unsigned char found[sizeof expected];

    if (!shim_is_recorded())
        return false;
    int saved_errno = errno, fd = get_libc()->open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
    bool matches = pread(fd, found, sizeof found, 0x70000012) == sizeof found &&
                   memcmp(found, expected, sizeof found) == 0;

    get_libc()->close(fd);
    errno = saved_errno;
    return matches;
}

#define STRINGIFY(value) #value
#define IMMEDIATE(macro) "$" STRINGIFY(macro)

/*
 * Calls the stub with `rcx` and `marker` as common/yield_stub.h describes. r11 and the flags are
 * those that `syscall` leaves while recording, and `xor eax, eax` in replay.
 *
 * With no branch counter, replay delivers a signal at the first call whose registers match. The
 * serial number stays in rsi, to make each call unique.
 */
__attribute__((visibility("hidden"))) void call_untraced(long number, unsigned long serial,
                                                         long marker, long rcx);
/* clang-format off */
__asm__(".pushsection .text\n"
        ".type call_untraced, @function\n"
        "call_untraced: .cfi_startproc\n"
        "mov %edi, %eax\n"
        "mov %rdx, %r10\n"
        "mov $0x246, %r11d\n"
        "mov " IMMEDIATE(YIELD_STUB) ", %edx\n"
        "xor %edi, %edi\n"
        "call *%rdx\n"
        "mov $-1, %rcx\n"
        "xor %r10d, %r10d\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size call_untraced, . - call_untraced\n"
        ".popsection");
/* clang-format on */

void yield_to_processes(void)
{
    static _Atomic enum { UNPROBED, PLAIN, STUB, STUB_WITHOUT_HOOKS } method;
    static THREAD_LOCAL unsigned long serial;

    if (method == UNPROBED)
        method = !has_record_only_stub()  ? PLAIN
                 : getenv(ENV_SUPERVISOR) ? STUB
                                          : STUB_WITHOUT_HOOKS;
    if (method == STUB)
        call_untraced(SYS_sched_yield, ++serial, YIELD_STUB_MARKER, -1);
    else if (method == STUB_WITHOUT_HOOKS) /* plain `rr record`: a replay that runs must match it */
        call_untraced(SYS_sched_yield, ++serial, 0, YIELD_STUB_RETURN);
    else
        sched_yield();
}

enum { NESTED_LOCKS = 3 };
THREAD_LOCAL unsigned pending_yields;

void yield_to_threads(void)
{
    sched_yield();
    pending_yields = wait_has_concurrent_threads() ? NESTED_LOCKS : 0;
}
