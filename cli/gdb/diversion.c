/* Tracks rr's diversion, and stops a called function that would wait for another rank. */
#include "cli/gdb/diversion.h"

#include <signal.h>

#include "replay/call_markers.h"

void diversion_begin(struct diversion *diversion, struct replay_process *process, int tid)
{
    if (!diversion->siginfo) {
        *diversion = (struct diversion){NULL,
                                        {process->pid, tid},
                                        replay_read_pc(process),
                                        replay_read_register(process, REGISTER_RSP)};
        diversion->siginfo = replay_read_siginfo(process);
    }
    /* rr counts reads and writes, and would end the diversion between two nested calls. */
    g_string_free(replay_read_siginfo(process), true);
}

bool diversion_is_calling(const struct diversion *diversion, struct replay_process *process)
{
    uint64_t registers[REGISTER_COUNT];

    return diversion->siginfo &&
           replay_read_thread_registers(process, diversion->thread, registers) &&
           (registers[REGISTER_RIP] != diversion->pc ||
            registers[REGISTER_RSP] != diversion->stack_pointer);
}

const char *diversion_resume(struct diversion *diversion, struct replay_process *process,
                             const struct resume_request *request)
{
    struct breakpoint call = {
        WATCH_WRITE, {markers_locate(process) ? process->markers.call : 0, sizeof(uint32_t)}, 0};
    bool is_watched = call.range.address && !breakpoint_set_find(process->breakpoints, &call) &&
                      replay_insert_breakpoint(process, &call);

    process->is_diverted = process->forwards_output = true;
    process->is_interrupted = false;
    replay_resume(process, request);
    replay_wait(process, NULL);
    process->is_diverted = process->forwards_output = false;
    if (!replay_is_alive(
            process)) { /* the function called exit, and rr has removed all breakpoints */
        g_array_set_size(process->breakpoints, 0);
        process->has_rr_exited = false;
        process->stop = (struct stop_event){STOP_SIGNAL, SIGABRT, diversion->thread, 0};
        diversion_end(diversion, process);
        return "The called function ended the process. The replay is unchanged.\n";
    }
    if (is_watched)
        replay_remove_breakpoint(process, &call);
    if (!is_watched || process->stop.watched_address != call.range.address)
        return NULL;
    process->stop =
        (struct stop_event){STOP_SIGNAL, rsp_encode_signal(SIGSYS), process->stop.thread, 0};
    return "A function that is called from gdb cannot communicate: the other ranks are not "
           "running.\n";
}

void diversion_end(struct diversion *diversion, struct replay_process *process)
{
    static const char query[] = "qRRCmd:when:-1"; /* rr ends a diversion to answer this */

    if (!diversion->siginfo)
        return;
    replay_forward_packet(process, query, strlen(query));
    g_string_free(g_steal_pointer(&diversion->siginfo), true);
}
