/* Part of librrmpi-hooks.so. Corrects rcx after the shim's yield: see common/yield_stub.h. */
#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "common/interpose.h"
#include "common/yield_stub.h"

enum { SYSCALL_STOP = SIGTRAP | 0x80, SECCOMP_STOP = SIGTRAP | PTRACE_EVENT_SECCOMP << 8 };

static void correct_registers(pid_t thread)
{
    struct user_regs_struct registers;

    if (NEXT(ptrace)(PTRACE_GETREGS, thread, NULL, &registers) != 0 ||
        registers.rcx != YIELD_STUB_RETURN || registers.r10 != YIELD_STUB_MARKER)
        return;
    registers.rcx = -1;
    NEXT(ptrace)(PTRACE_SETREGS, thread, NULL, &registers);
}

/* This library is loaded after the others that hook waitid, so they see the corrected value. */
EXPORT int waitid(idtype_t kind, id_t id, siginfo_t *stop, int options)
{
    int result = NEXT(waitid)(kind, id, stop, options), saved_errno = errno;

    if (result == 0 && stop->si_pid && stop->si_code == CLD_TRAPPED &&
        stop->si_status != SYSCALL_STOP && stop->si_status != SECCOMP_STOP)
        correct_registers(stop->si_pid);
    errno = saved_errno;
    return result;
}
