/*
 * The function's control-flow graph gives the definitions that can reach the current instruction,
 * and a backward search with breakpoints on them gives the one that ran last. So a loop between a
 * definition and its use costs no stops. Only calls and returns are crossed by single steps.
 */
#include "replay/last_definition.h"

#include "replay/machine_code.h"
#include "replay/reverse.h"

enum { MAX_SEARCH_STEPS = 256, MAX_OTHER_THREAD_HITS = 64 };
/* rbx, rbp and r12 to r15, in DWARF order. */
#define CALLEE_SAVED_REGISTERS 0xf048ULL

bool step_backwards(struct replay_process *process, GError **error)
{
    g_autoptr(breakpoint_set) empty_set = breakpoint_set_new();
    struct resume_request request = {RESUME_REVERSE_STEP, .thread = process->stop.thread};

    return replay_reverse(process, NULL, empty_set, &request, error);
}

bool find_last_thread_hit(struct replay_process *process, const breakpoint_set *breakpoints,
                          bool *is_found, GError **error)
{
    int tid = process->stop.thread.tid;

    for (int i = 0; i < MAX_OTHER_THREAD_HITS; i++) {
        if (!replay_find_last_hit(process, breakpoints, (struct call_marker){0}, is_found, error))
            return false;
        if (!*is_found || process->stop.thread.tid == tid)
            return true;
    }
    *is_found = false;
    return true;
}

struct graph_walk {
    const GArray *function;
    uint64_t register_bit;
    bool is_preserved_by_calls;
    bool *is_visited;
    GArray *pending; /* of guint: the instructions whose predecessors are still to be visited */
    breakpoint_set *breakpoints;
};

static bool falls_through(const struct instruction_summary *instruction)
{
    return instruction->transfer != TRANSFER_JUMP && instruction->transfer != TRANSFER_RETURN;
}

static void visit_instruction(struct graph_walk *walk, guint index)
{
    const struct instruction_summary *instruction = get_summary(walk->function, index);

    if (walk->is_visited[index])
        return;
    walk->is_visited[index] = true;
    if (instruction->written_registers & walk->register_bit ||
        (instruction->transfer == TRANSFER_CALL && !walk->is_preserved_by_calls))
        add_code_breakpoint(walk->breakpoints, instruction->address, 0);
    else
        g_array_append_val(walk->pending, index);
}

/* Returns false if the thread can also arrive at instruction `index` from an unknown address. */
static bool visit_predecessors(struct graph_walk *walk, guint index, const GArray *jumps)
{
    guint end = index; /* of the code before any padding */

    while (end && get_summary(walk->function, end - 1)->mnemonic == ZYDIS_MNEMONIC_NOP)
        end--;
    bool is_known = end && falls_through(get_summary(walk->function, end - 1));

    if (index && falls_through(get_summary(walk->function, index - 1)))
        visit_instruction(walk, index - 1);
    for (guint i = 0; i < jumps->len; i++) {
        guint jump = g_array_index(jumps, guint, i);
        uint64_t target = get_summary(walk->function, jump)->target;

        if (target && target != get_summary(walk->function, index)->address)
            continue;
        visit_instruction(walk, jump);
        is_known |= target && index;
    }
    return is_known;
}

/* The definitions, calls and entry points that reach instruction `start`; NULL if it is an entry.
 */
static breakpoint_set *list_reaching_definitions(const GArray *function, guint start,
                                                 int register_index)
{
    g_autofree bool *is_visited = g_new0(bool, function->len);
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(guint));
    g_autoptr(GArray) jumps = g_array_new(false, false, sizeof(guint));
    g_autoptr(breakpoint_set) breakpoints = breakpoint_set_new();
    uint64_t bit = 1ULL << register_index;
    struct graph_walk walk = {function,   bit,     bit & CALLEE_SAVED_REGISTERS,
                              is_visited, pending, breakpoints};

    for (guint i = 0; i < function->len; i++) {
        const struct instruction_summary *instruction = get_summary(function, i);

        if (instruction->transfer == TRANSFER_BRANCH || instruction->transfer == TRANSFER_JUMP)
            g_array_append_val(jumps, i);
        /* The dynamic linker's resolver restores the vector registers after its call. */
        if (instruction->mnemonic == ZYDIS_MNEMONIC_XRSTOR ||
            instruction->mnemonic == ZYDIS_MNEMONIC_FXRSTOR)
            walk.is_preserved_by_calls |= register_index >= FIRST_VECTOR_REGISTER;
    }
    if (start == function->len || !visit_predecessors(&walk, start, jumps))
        return NULL;
    for (guint i = 0; i < pending->len; i++) {
        guint index = g_array_index(pending, guint, i);
        const struct instruction_summary *instruction = get_summary(function, index);

        if (!visit_predecessors(&walk, index, jumps) &&
            (!index || instruction->mnemonic != ZYDIS_MNEMONIC_NOP))
            add_code_breakpoint(breakpoints, instruction->address, 0);
    }
    return g_steal_pointer(&breakpoints);
}

bool run_thread_to_address(struct replay_process *process, uint64_t address, GError **error)
{
    g_autoptr(breakpoint_set) set = add_code_breakpoint(breakpoint_set_new(), address, 0);
    int tid = process->stop.thread.tid;

    do {
        if (!replay_continue(process, set, error))
            return false;
    } while (!stop_is_breakpoint(&process->stop) || process->stop.thread.tid != tid);
    return true;
}

static struct instruction_summary summarize_current_instruction(struct replay_process *process)
{
    struct machine_instruction instruction;

    return read_current_instruction(process, &instruction) ? summarize_instruction(&instruction)
                                                           : (struct instruction_summary){0};
}

bool find_last_definition(struct replay_process *process, int register_index,
                          struct definition *definition, GError **error)
{
    int depth = 0;

    *definition = (struct definition){0};
    for (int i = 0; i < MAX_SEARCH_STEPS && !definition->is_found; i++) {
        uint64_t pc = replay_read_pc(process);
        g_autoptr(GArray) function = summarize_function(process, pc);
        g_autoptr(breakpoint_set) set = list_reaching_definitions(
            function, find_instruction_index(function, pc), register_index);
        struct instruction_summary instruction;
        bool is_hit;

        if (set) {
            if (!find_last_thread_hit(process, set, &is_hit, error))
                return false;
            if (!is_hit)
                break;
            instruction = summarize_current_instruction(process);
            if ((definition->is_found = instruction.written_registers >> register_index & 1))
                break;
            if (instruction.transfer == TRANSFER_CALL &&
                !run_thread_to_address(process, instruction.end, error))
                return false;
        }
        if (!step_backwards(process, error))
            return false;
        if (process->stop.kind == STOP_HISTORY_START)
            break;
        instruction = summarize_current_instruction(process);
        depth +=
            (instruction.transfer == TRANSFER_RETURN) - (instruction.transfer == TRANSFER_CALL);
        definition->is_in_caller |= depth < 0;
        definition->is_found = instruction.written_registers >> register_index & 1;
    }
    return true;
}
