/* Access to a thread that rr traces, from inside rr and without rr's knowledge. */
#pragma once

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>

#include "common/instruction.h"
#include "common/mappings.h"
#include "common/replay_control.h"

/* The si_status of some ptrace stops. */
enum { SYSCALL_STOP = SIGTRAP | 0x80, EXIT_STOP = SIGTRAP | PTRACE_EVENT_EXIT << 8 };

/* rr's code page starts with two stubs, `syscall; ret`, whose system calls rr traces. */
enum { RR_STUB_SIZE = 3, SYSCALL_LENGTH = 2 };

/* In ascending order, including anonymous mappings. */
struct address_space {
    struct mapping *mappings;
    size_t count;
};

/* ptrace and waitid, bypassing this library's hooks. */
long tracee_control(enum __ptrace_request request, pid_t thread, uintptr_t address, void *data);
bool tracee_wait(pid_t thread, siginfo_t *stop, int options);

/* Resumes the thread and waits for its next stop. Returns false if it has exited. */
bool tracee_run(enum __ptrace_request request, pid_t thread, siginfo_t *stop);

bool tracee_get_registers(pid_t thread, struct user_regs_struct *registers);
bool tracee_set_registers(pid_t thread, const struct user_regs_struct *registers);
bool tracee_read(pid_t thread, uint64_t address, void *buffer, size_t size);

/* Also writes to read-only code. */
bool tracee_write(pid_t thread, uint64_t address, const void *bytes, size_t size);

struct instruction tracee_read_instruction(pid_t thread, uint64_t address);

/* Opens /proc/THREAD/NAME. */
int tracee_open_file(pid_t thread, const char *name, int flags);

/* The number at `index`, counting from 0 after any parenthesized name, in /proc/THREAD/NAME. */
uint64_t tracee_read_statistic(pid_t thread, const char *name, int index);

/* The result is valid until the next call. */
const struct address_space *tracee_read_address_space(pid_t thread);

/* Returns the mapping that contains `address`, or NULL. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
