/* Stops with the registers that the shim has, while recording, just after rr's untraced stub. */
#include <signal.h>
#include <stdio.h>

#include "../../common/yield_stub.h"

static void ignore_signal(int signal)
{
    (void)signal;
}

int main(void)
{
    signal(SIGTRAP, ignore_signal);
    for (int has_marker = 0; has_marker < 2; has_marker++) {
        register long r10 __asm__("r10") = has_marker ? YIELD_STUB_MARKER : 0;
        long rcx = YIELD_STUB_RETURN;

        __asm__ volatile("int3" : "+c"(rcx) : "r"(r10));
        printf("%lx\n", rcx);
    }
    return 0;
}
