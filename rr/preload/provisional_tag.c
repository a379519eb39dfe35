/* Detects whether rr writes an event between a preemption and the thread's resumption. */
#include "rr/preload/provisional_tag.h"

#include "rr/preload/detour.h"

#define WRITE_FRAME                                                                                \
    "_ZN2rr11TraceWriter11write_frameEPNS_10RecordTaskERKNS_5EventEPKNS_9RegistersEPKNS_"          \
    "14ExtraRegistersE"
typedef void write_function(void *writer, void *task, const void *event, const void *registers,
                            const void *extra_registers);

static struct detour detour; /* in place while preempted_thread is not 0 */
static pid_t preempted_thread;
static uint64_t saved_tag;

static void write_frame(void *writer, void *task, const void *event, const void *registers,
                        const void *extra_registers)
{
    preempted_thread = 0;
    detour_toggle(&detour);
    ((write_function *)detour.function)(writer, task, event, registers, extra_registers);
}

void provisional_tag_start(pid_t thread, uint64_t previous_tag)
{
    if (preempted_thread || detour_install(&detour, WRITE_FRAME, write_frame))
        preempted_thread = thread;
    saved_tag = previous_tag;
}

void provisional_tag_before_resume(pid_t thread, struct user_regs_struct *registers)
{
    /* More than once, if rr makes a system call in the thread and then restores its registers. */
    if (thread == preempted_thread && registers->gs_base != saved_tag) {
        registers->gs_base = saved_tag;
        tracee_set_registers(thread, registers);
    }
}
