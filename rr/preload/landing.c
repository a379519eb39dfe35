/* Chooses the instruction of a position: one that is the program's, and can have a filter. */
#include "rr/preload/landing.h"

#include <string.h>
#include <sys/wait.h>

#include "rr/preload/capture.h"
#include "rr/preload/filter.h"

enum {
    MAX_RR_STUB_STEPS = 64,
    MAX_STEPS = 256, /* beyond this, the position has no filter, and is slow to find */
};

#define SIGNAL_BIT(number) (1ULL << ((number)-1))

/* rr postpones events in its own code, which also differs in replay. */
static bool is_rr_code(const struct mapping *mapping)
{
    return !mapping || strstr(mapping->path, "/librrp") || mapping->start == RR_PAGE;
}

static bool can_have_filter(const struct instruction *instruction, const struct mapping *mapping,
                            const struct address_space *space)
{
    struct filter filter = {.instruction = *instruction};

    return !mapping->shared && filter_place(&filter, space);
}

/* A step would run only one repetition of a string instruction. */
static bool step_instruction(pid_t thread, const struct instruction *instruction, siginfo_t *stop)
{
    uint64_t next_address = instruction->address + instruction->length;
    struct user_regs_struct registers;
    uint8_t next_byte;

    if (instruction->kind != INSTRUCTION_REPEATED ||
        !tracee_read(thread, next_address, &next_byte, 1) ||
        !tracee_write(thread, next_address, &(uint8_t){OPCODE_INT3}, 1))
        return tracee_run(PTRACE_SINGLESTEP, thread, stop) && stop->si_status == SIGTRAP;
    bool is_trapped = tracee_run(PTRACE_CONT, thread, stop) && stop->si_status == SIGTRAP;

    tracee_write(thread, next_address, &next_byte, 1);
    if (tracee_get_registers(thread, &registers) && registers.rip == next_address + 1) {
        registers.rip--;
        tracee_set_registers(thread, &registers);
    }
    return is_trapped;
}

/* Steps at least once: replay does not find a position that is equal to the previous event's. */
static enum landing_result step_to_position(pid_t thread, const struct address_space *space,
                                            siginfo_t *stop)
{
    struct user_regs_struct registers;

    for (int step_count = 0, anonymous_step_count = 0;; step_count++) {
        if (!tracee_get_registers(thread, &registers) || (long)registers.orig_rax >= 0)
            return NOT_LANDED;
        const struct mapping *mapping = address_space_find(space, registers.rip);
        struct instruction instruction = tracee_read_instruction(thread, registers.rip);

        if (is_rr_code(mapping) || instruction.kind == INSTRUCTION_SYSTEM)
            return NOT_LANDED;
        /* Anonymous code is a JIT compiler's, or one of rr's short stubs. */
        anonymous_step_count = *mapping->path ? 0 : anonymous_step_count + 1;
        if (step_count > 0 && instruction.kind != INSTRUCTION_REPEATED &&
            (*mapping->path || anonymous_step_count > MAX_RR_STUB_STEPS) &&
            (step_count >= MAX_STEPS || can_have_filter(&instruction, mapping, space)))
            return LANDED;
        if (!step_instruction(thread, &instruction, stop))
            return INTERRUPTED;
    }
}

enum landing_result land_thread(pid_t thread, siginfo_t *stop)
{
    const struct address_space *space = tracee_read_address_space(thread);
    const uint64_t faults =
        SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGILL);
    struct user_regs_struct registers;
    uint64_t mask;

    /* A system call such as ppoll may be about to restore the mask itself. */
    if (!tracee_get_registers(thread, &registers) || (long)registers.orig_rax >= 0 ||
        tracee_control(PTRACE_GETSIGMASK, thread, sizeof mask, &mask) != 0)
        return NOT_LANDED;
    /* If a step's SIGTRAP or a fault is blocked, the kernel resets the program's handler. */
    tracee_control(PTRACE_SETSIGMASK, thread, sizeof mask,
                   &(uint64_t){(mask | ~faults) & ~SIGNAL_BIT(SIGTRAP)});
    enum landing_result result = step_to_position(thread, space, stop);
    tracee_control(PTRACE_SETSIGMASK, thread, sizeof mask, &mask);
    if (result == LANDED)
        capture_position(thread, space, true);
    return result;
}

void land_killed_thread(pid_t thread)
{
    const struct address_space *space = tracee_read_address_space(thread);
    struct user_regs_struct registers;

    if (!tracee_get_registers(thread, &registers))
        return;
    const struct mapping *mapping = address_space_find(space, registers.rip);
    struct instruction instruction = tracee_read_instruction(thread, registers.rip);
    if (!is_rr_code(mapping) && *mapping->path && can_have_filter(&instruction, mapping, space))
        capture_position(thread, space, false);
}
