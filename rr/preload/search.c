/*
 * rr replays a signal or a thread switch by stopping at its address until the registers match. At a
 * position they include a tag, which this file sets once the whole fingerprint matches. So rr
 * cannot stop early, and a checkpoint holds all the state of a search.
 *
 * A stop for each iteration would be far too slow. While the thread runs, a filter therefore
 * replaces rr's breakpoint. It is removed before rr sees any stop.
 */
#include "rr/preload/search.h"

#include <malloc.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/message.h"
#include "rr/preload/comparison.h"
#include "rr/preload/detour.h"

#define EMULATE_ASYNC_SIGNAL                                                                       \
    "_ZN2rr13ReplaySession20emulate_async_signalEPNS_10ReplayTaskERKNS0_15StepConstraintsElNS_"    \
    "15remote_code_ptrE"
typedef int emulate_function(void *session, void *task, const void *constraints, long ticks,
                             uintptr_t syscall_hook);

#define DEBUG_STATUS offsetof(struct user, u_debugreg[6])

uint64_t async_target_address;
static struct detour detour;

/* These outlast a search, because a debugger's stop ends one and its resumption starts the next. */
static struct position *position;
static struct filter filter;
static uint64_t differing_block; /* the address of the last, or 0 */

static struct search {
    bool is_active; /* rr is replaying the event at `position` */
    pid_t thread;   /* 0 until it is resumed, and if it already has the tag */
    enum { UNREAD, UNPLACED, MAPPED, UNAVAILABLE } filter_state;
    bool is_patched;
} search;

/* rr's own failures have this form, and verify reports the text after the arrow. */
static _Noreturn void exit_with_reason(uint64_t address, const char *reason)
{
    print_message("[FATAL] -> the position of a signal, thread switch or kill at 0x%lx cannot be "
                  "identified: %s",
                  address, reason);
    _exit(1);
}

/* For a thread that is at the position's address. Sets the tag if this is the right iteration. */
static bool match_position(struct user_regs_struct *registers)
{
    struct comparison comparison = {search.thread, position,
                                    .filter = search.is_patched ? &filter : NULL};

    if (!position_matches(&comparison, registers)) {
        if (comparison.differing_block && comparison.differing_block != differing_block) {
            differing_block = comparison.differing_block;
            print_debug_message("at 0x%llx, only memory near 0x%lx differs",
                                position->registers.rip, differing_block);
        }
        return false;
    }
    registers->gs_base = position->registers.gs_base;
    return true;
}

/* Maps or unmaps the filter's pages, and preserves all that rr may read about the current stop. */
static uint64_t call_in_tracee(long number)
{
    pid_t thread = search.thread;
    long debug_status = tracee_control(PTRACE_PEEKUSER, thread, DEBUG_STATUS, NULL);
    struct user_regs_struct saved, registers;
    siginfo_t signal, stop;

    tracee_get_registers(thread, &saved);
    tracee_control(PTRACE_GETSIGINFO, thread, 0, &signal);
    registers = saved;
    registers.rip = RR_PAGE;
    registers.orig_rax = -1;
    registers.rax = number;
    registers.rdi = filter.mapping;
    registers.rsi = FILTER_MAPPING_SIZE;
    registers.rdx = PROT_READ | PROT_WRITE | PROT_EXEC;
    registers.r10 = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    registers.r9 = 0;
    tracee_set_registers(thread, &registers);
    /* A seccomp stop comes first. So may a signal, which is sent again for rr to see. */
    int pending_signal = 0;
    while (tracee_run(PTRACE_SINGLESTEP, thread, &stop) &&
           tracee_get_registers(thread, &registers) &&
           (stop.si_status != SIGTRAP || registers.rip != RR_PAGE + SYSCALL_LENGTH))
        if (stop.si_status < NSIG && stop.si_status != SIGTRAP)
            pending_signal = stop.si_status;
    tracee_set_registers(thread, &saved);
    tracee_control(PTRACE_SETSIGINFO, thread, 0, &signal);
    tracee_control(PTRACE_POKEUSER, thread, DEBUG_STATUS, (void *)debug_status);
    if (pending_signal)
        syscall(SYS_tkill, (long)thread, (long)pending_signal);
    return registers.rax;
}

static void write_filter(void)
{
    filter_generate(&filter);
    tracee_write(search.thread, filter.code.address, filter.code.bytes, filter.code.size);
}

static void patch_instruction(void)
{
    if (search.filter_state == UNPLACED) {
        bool is_mapped = filter_place(&filter, tracee_read_address_space(search.thread)) &&
                         call_in_tracee(SYS_mmap) == filter.mapping;

        search.filter_state = is_mapped ? MAPPED : UNAVAILABLE;
        if (is_mapped)
            write_filter();
    }
    search.is_patched =
        search.filter_state == MAPPED &&
        tracee_write(search.thread, filter.jump.address, filter.jump.bytes, filter.jump.size);
}

/* Puts back rr's breakpoint, and the rest of the instruction. */
static void unpatch_instruction(void)
{
    uint8_t bytes[MAX_INSTRUCTION_LENGTH];

    memcpy(bytes, filter.instruction.bytes, sizeof bytes);
    bytes[0] = OPCODE_INT3;
    tracee_write(search.thread, filter.jump.address, bytes, filter.jump.size);
    search.is_patched = false;
}

void search_before_resume(enum __ptrace_request request, pid_t thread)
{
    struct user_regs_struct registers;

    if (!search.is_active || !tracee_get_registers(thread, &registers) ||
        registers.gs_base == position->registers.gs_base)
        return;
    search.thread = thread;
    /*
     * rr steps over the address with its breakpoint removed, which shows the instruction. It would
     * have ended the search instead if the user had a breakpoint there.
     */
    if (request == PTRACE_SINGLESTEP && registers.rip == position->registers.rip &&
        search.filter_state == UNREAD) {
        filter.instruction = tracee_read_instruction(thread, registers.rip);
        search.filter_state = UNPLACED;
    } else if (request == PTRACE_SYSEMU) {
        patch_instruction();
    }
}

/* Returns false if the thread is to continue. */
static bool handle_filter_stop(const siginfo_t *stop, struct user_regs_struct *registers)
{
    bool is_trap = stop->si_status == SIGTRAP;

    if (is_trap && registers->rip == filter.trap_end) {
        filter_leave(&filter, search.thread, registers);
        if (match_position(registers)) {
            registers->rip++; /* as after rr's breakpoint */
            return true;
        }
        write_filter();
        registers->rip = filter.relocated_address;
        return false;
    }
    /* The filter's own loads must not trigger the user's watchpoints. */
    if (is_trap && registers->rip <= filter.relocated_address) {
        tracee_control(PTRACE_POKEUSER, search.thread, DEBUG_STATUS, NULL);
        return false;
    }
    filter_leave(&filter, search.thread, registers);
    if (registers->rip == position->registers.rip)
        match_position(registers);
    return true;
}

static bool is_at_position_address(const siginfo_t *stop, uint64_t rip)
{
    siginfo_t signal;
    bool is_after_int3 = stop->si_status == SIGTRAP &&
                         tracee_control(PTRACE_GETSIGINFO, search.thread, 0, &signal) == 0 &&
                         signal.si_code == SI_KERNEL;

    return rip - is_after_int3 == position->registers.rip;
}

/* The position precedes the thread's next recorded system call. Others are the shim's, in replay.
 */
static void check_for_overshoot(const siginfo_t *stop, uint64_t rip)
{
    char reason[160] = "no iteration has the recorded registers and variables";
    uint64_t offset = rip - RR_PAGE;

    if (stop->si_status != SYSCALL_STOP || (offset >= 2 * RR_STUB_SIZE && offset < PAGE_SIZE))
        return;
    if (differing_block)
        snprintf(reason, sizeof reason,
                 "wherever the registers match, memory near 0x%lx differs from the recording",
                 differing_block);
    print_message(POSITION_MISSED_FORMAT, position->registers.gs_base);
    exit_with_reason(position->registers.rip, reason);
}

bool search_filter_stop(const siginfo_t *stop)
{
    struct user_regs_struct registers;
    bool is_reported = true;

    if (stop->si_pid != search.thread || !tracee_get_registers(search.thread, &registers) ||
        registers.gs_base == position->registers.gs_base)
        return true;
    check_for_overshoot(stop, registers.rip);
    if (search.is_patched && registers.rip - filter.code.address < filter.code.size) {
        is_reported = handle_filter_stop(stop, &registers);
        tracee_set_registers(search.thread, &registers);
    } else if (is_at_position_address(stop, registers.rip) && match_position(&registers)) {
        tracee_set_registers(search.thread, &registers);
    }
    if (!is_reported)
        tracee_control(PTRACE_SYSEMU, search.thread, 0, NULL);
    else if (search.is_patched)
        unpatch_instruction();
    return is_reported;
}

/* The session holds the current event's registers, at an offset that depends on rr's build. */
static const struct user_regs_struct *find_event_registers(void *session)
{
    enum { USER_CODE_SEGMENT = 0x33, USER_STACK_SEGMENT = 0x2b };
    size_t size = malloc_usable_size(session);

    for (size_t offset = 0; offset + sizeof(struct user_regs_struct) <= size;
         offset += sizeof(uint64_t)) {
        const struct user_regs_struct *registers = (void *)((char *)session + offset);

        if (registers->cs == USER_CODE_SEGMENT && registers->ss == USER_STACK_SEGMENT)
            return registers;
    }
    return NULL;
}

/* Returns whether the event is at a position, and then loads it. */
static bool select_position(const struct user_regs_struct *event)
{
    if (!event || !is_position_tag(event->gs_base))
        return false;
    if (!position || position->registers.gs_base != event->gs_base) {
        free(position);
        position = position_load(event->gs_base);
        filter.condition_count = differing_block = 0;
    }
    if (!position)
        exit_with_reason(event->rip, "its record in " POSITIONS_FILE " is missing or damaged");
    /* The thread's later events have the same tag. */
    return event->rip == position->registers.rip;
}

static int emulate_async_signal(void *session, void *task, const void *constraints, long ticks,
                                uintptr_t syscall_hook)
{
    const struct user_regs_struct *event = find_event_registers(session);

    async_target_address = event ? event->rip : 0;
    search.is_active = select_position(event);
    detour_toggle(&detour);
    /* A kill has a `syscall_hook`, with which rr would compare only the instruction pointer. */
    int completion = ((emulate_function *)detour.function)(session, task, constraints, ticks,
                                                           search.is_active ? 0 : syscall_hook);
    detour_toggle(&detour);
    if (search.filter_state == MAPPED)
        call_in_tracee(SYS_munmap);
    search = (struct search){0};
    return completion;
}

void search_install(void)
{
    detour_install(&detour, EMULATE_ASYNC_SIGNAL, emulate_async_signal);
}
