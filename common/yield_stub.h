/*
 * The shim yields through a stub in rr's page that makes an untraced system call while recording,
 * and returns 0 in replay. The registers must be equal in a recording and in every kind of replay.
 *
 * rr sets rcx to -1 at any stop in its page, such as a single step, so the shim calls the stub with
 * that value. While recording, `syscall` overwrites it with YIELD_STUB_RETURN, which remains until
 * the shim's next instruction. librrmpi-hooks.so corrects rcx if the thread stops just there.
 */
#pragma once

#define YIELD_STUB 0x70000015
#define YIELD_STUB_RETURN 0x70000017

/* The value of r10 during the call, if rcx needs that correction. */
#define YIELD_STUB_MARKER 0x72726d70
