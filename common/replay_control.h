/*
 * Memory that the replay engine shares with rr/preload/checkpointing.c, inside a counterless
 * `rr replay`. It adds to the remote protocol what the engine needs to run backwards.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* "CONTROL,CLIENT": the descriptors of this memory, and of the engine's socket to rr. */
#define ENV_REPLAY_CONTROL "_RRMPI_REPLAY_CONTROL"

enum { RR_PAGE = 0x70000000 }; /* the address of rr's system call stubs */

enum control_command {
    CONTROL_NONE,
    CONTROL_CREATE_CHECKPOINT, /* sets `operand` to a handle or 0, and `checkpoint_pid` */
    CONTROL_RESTORE_CHECKPOINT,
    CONTROL_DELETE_CHECKPOINT,
    CONTROL_MAP_CODE_PAGE,
    CONTROL_MAP_DATA_PAGE,
};

struct replay_control {
    /* Written by rr, and valid while it is stopped: */
    bool is_supported;
    bool is_event_start;    /* `event` has not begun to replay */
    uint64_t event;         /* the number of the trace event that is being replayed */
    uint64_t async_address; /* of the signal or thread switch that ends `event`, or 0 */
    int pid;                /* the real one, of the debugged process */

    /* rr interrupts itself at the start of `stop_event` (0 for none), or on request. */
    uint64_t stop_event;
    atomic_bool is_interrupt_requested;
    atomic_bool is_interrupt_sent;
    /* In replay, each thread is a process. Whichever side writes last sends it SIGSTKFLT. */
    atomic_int running_pid; /* or 0 */
    bool is_signal_sent;    /* by rr */

    /* rr executes `command` when it receives any qRRCmd packet. */
    enum control_command command;
    int tid; /* as recorded: a thread that exists after the command */
    uint64_t operand;
    int checkpoint_pid;
};
