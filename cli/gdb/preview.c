/* Within one event, neither the mappings nor the other threads change. */
#include "cli/gdb/preview.h"

#include "replay/address_space.h"
#include "replay/execution.h"

bool preview_step_back(struct preview *preview, struct replay_process *process,
                       const breakpoint_set *breakpoints, int tid)
{
    const struct position *current = preview->position ? preview->position : process->position;

    if (!current || current->kind != POSITION_STEP || !current->parent ||
        !current->parent->snapshot || current->stop.thread.tid != tid ||
        breakpoint_set_has_watchpoint(breakpoints))
        return false;
    if (!preview->regions)
        preview->regions = read_regions(process->control->pid);
    position_assign(&preview->position, current->parent);
    return true;
}

static char *read_stack(const struct stop_snapshot *snapshot, uint64_t address, size_t size)
{
    uint64_t offset = address - snapshot->stack_address;

    if (offset > snapshot->stack_size || size > snapshot->stack_size - offset)
        return NULL;
    GString *hex = g_string_new(NULL);
    for (size_t i = 0; i < size; i++)
        g_string_append_printf(hex, "%02x", snapshot->stack[offset + i]);
    return g_string_free(hex, false);
}

char *preview_answer(struct preview *preview, struct replay_process *process, const char *packet,
                     int tid)
{
    /* These packets are independent of the position, or are resumptions. */
    static const char *const prefixes[] = {"Z",        "z",        "H",     "T",       "b",
                                           "qfThread", "qsThread", "QPass", "QProgram"};
    char *rest;

    if (!preview->position)
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(packet, prefixes[i]))
            return NULL;
    if (*packet == 'g')
        return tid == preview->position->stop.thread.tid
                   ? g_strdup(preview->position->snapshot->registers)
                   : NULL;
    if (*packet == 'm') {
        uint64_t address = strtoull(packet + 1, &rest, 16),
                 size = strtoull(rest + (*rest == ','), NULL, 16);
        const struct region *region = find_region(preview->regions, address);
        char *reply = read_stack(preview->position->snapshot, address, size);

        if (reply || !region || (!region->is_writable && size <= region->end - address))
            return reply;
    }
    preview_end(preview, process);
    replay_read_thread_registers(process, (struct thread_id){process->pid, tid},
                                 (uint64_t[REGISTER_COUNT]){0});
    return NULL;
}

struct position *preview_take_position(struct preview *preview)
{
    g_clear_pointer(&preview->regions, g_array_unref);
    return g_steal_pointer(&preview->position);
}

void preview_end(struct preview *preview, struct replay_process *process)
{
    g_autoptr(replay_position) position = preview_take_position(preview);
    g_autoptr(breakpoint_set) breakpoints = g_array_copy(process->breakpoints);

    if (!position)
        return;
    while (!replay_go_to(process, position, NULL) && process->is_interrupted && !process->is_broken)
        continue;
    replay_set_breakpoints(process, breakpoints, NULL);
}
