/* Fields of Frame in rr_trace.capnp: the messages in RR_EVENTS_FILE. */
#pragma once

#include <stddef.h>
#include <sys/user.h>

#include "rr/capnp.h"

#define FRAME_TID 0, 32
#define FRAME_ARCHITECTURE 32, 16
#define FRAME_KIND 48, 16
#define FRAME_TICKS 64, 64
#define FRAME_SECONDS 128, 64
#define FRAME_SYSCALL 224, 32
enum { FRAME_MEMORY_WRITES, FRAME_REGISTERS, FRAME_SIGNAL = 3, FRAME_MPROTECT_RECORDS = 3 };
enum { RESET = 3, SCHED = 4, SIGNAL = 6, SIGNAL_DELIVERY = 7, EXIT = 9, FLUSH = 10, SYSCALL = 11 };

/* The member `name` of struct user_regs_struct, or 0 if the frame has no registers. */
#define frame_get_register(frame, name)                                                            \
    capnp_get(capnp_get_child(capnp_get_child(frame, FRAME_REGISTERS), 0),                         \
              offsetof(struct user_regs_struct, name) * 8, 64)

/* Makes `message` an event with no registers and no memory writes. */
static inline struct capnp_object frame_create(GByteArray *message, uint32_t tid, uint64_t kind)
{
    enum { DATA_WORDS = 3, POINTER_COUNT = 4, ARCHITECTURE_X86_64 = 1 };
    struct capnp_object frame = capnp_create_root(message, DATA_WORDS, POINTER_COUNT);

    capnp_set(frame, FRAME_TID, tid);
    capnp_set(frame, FRAME_ARCHITECTURE, ARCHITECTURE_X86_64);
    capnp_set(frame, FRAME_KIND, kind);
    return frame;
}
