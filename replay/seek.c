/*
 * A watchpoint on a call marker runs at full speed, but triggers inside the shim. So it is used to
 * reach the thread's previous call, and a breakpoint to reach the user's call instruction.
 */
#include "replay/seek.h"

#include "replay/call_markers.h"
#include "replay/execution.h"

/* x86-64: "call rel32", and "call *disp32(%rip)", which -fno-plt generates. */
enum { DIRECT_CALL = 0xe8, DIRECT_SIZE = 5, INDIRECT_SIZE = 6, STUB_SIZE = 8 };
#define INDIRECT_CALL "\xff\x15"
#define INDIRECT_JUMP "\xff\x25"

/*
 * The address of the call into another library that returns to `return_address`, or 0. A call
 * within the program is to a function that runs other code before it tail-calls MPI.
 */
static uint64_t find_call_instruction(struct replay_process *process, uint64_t return_address)
{
    uint8_t code[INDIRECT_SIZE], stub[STUB_SIZE];
    int32_t displacement;

    if (!replay_read_memory(process, return_address - sizeof code, code, sizeof code))
        return 0;
    memcpy(&displacement, code + sizeof code - sizeof displacement, sizeof displacement);
    if (code[sizeof code - DIRECT_SIZE] == DIRECT_CALL &&
        replay_read_memory(process, return_address + displacement, stub, sizeof stub) &&
        memmem(stub, sizeof stub, INDIRECT_JUMP, strlen(INDIRECT_JUMP)))
        return return_address - DIRECT_SIZE;
    return memcmp(code, INDIRECT_CALL, strlen(INDIRECT_CALL)) ? 0 : return_address - INDIRECT_SIZE;
}

/* The result has number 0 if `call` is its thread's first. */
static struct call find_previous_in_thread(struct analysis *analysis, const struct call *call)
{
    for (struct call_id id = call->id; --id.number;) {
        struct call earlier = analysis_get_call(analysis, id);

        if (earlier.thread == call->thread)
            return earlier;
    }
    return (struct call){0};
}

static bool has_one_thread(struct analysis *analysis, int rank)
{
    for (uint32_t number = analysis_get_call_count(analysis, rank); number; number--)
        if (analysis_get_call(analysis, (struct call_id){rank, number}).thread)
            return false;
    return true;
}

/* Runs until thread `tid` (0 for any) is at `address`, or `limit` (if not NULL) is reached. */
static bool run_to_address(struct replay_process *process, uint64_t address, int tid,
                           const struct call_marker *limit, GError **error)
{
    g_autoptr(breakpoint_set) watchpoints = breakpoint_set_new();

    if (limit)
        breakpoint_set_add(watchpoints, make_marker_watchpoint(*limit));
    g_autoptr(breakpoint_set) breakpoints = g_array_copy(watchpoints);
    breakpoint_set_add(breakpoints, (struct breakpoint){BREAK_SOFTWARE, {address, 1}, 0});
    while (!limit || !is_marker_reached(process, *limit)) {
        if (!replay_continue(process, breakpoints, error))
            return false;
        if (!stop_is_breakpoint(&process->stop))
            continue;
        if (!tid || tid == process->stop.thread.tid)
            break;
        struct resume_request step = {RESUME_STEP, .thread = process->stop.thread};
        if (!replay_run(process, watchpoints, &step, error))
            return false;
    }
    return true;
}

static bool run_to_call(struct replay_process *process, struct analysis *analysis, uint32_t number,
                        GError **error)
{
    int rank = replay_get_rank(process), tid = 0;
    struct call call = analysis_get_call(analysis, (struct call_id){rank, number});
    struct call previous = find_previous_in_thread(analysis, &call);
    uint64_t return_address = analysis_get_stack(analysis, rank, call.site).frames[0].address;

    /* After the previous call has begun, this one's call instruction may have been passed. */
    if (!replay_rewind(process,
                       previous.id.number ? previous.id.number
                       : number == 1      ? 0
                                          : number,
                       error) ||
        !markers_run_until_loaded(process, error))
        return false;
    struct call_marker marker = get_begin_marker(process, number);
    struct call_marker previous_marker = get_begin_marker(process, previous.id.number);
    if (is_marker_reached(process, marker))
        return replay_set_error(process, error,
                                "made that call while its libraries were being loaded");
    if (!is_marker_reached(process, previous_marker)) {
        if (!run_to_marker(process, previous_marker, error))
            return false;
        tid = process->stop.thread.tid;
    }
    /* One entry represents a series of empty polls, any of which may be from this call site. */
    bool is_next_hit =
        !(previous.empty && call.polls) && (tid || number == 1 || has_one_thread(analysis, rank));
    uint64_t instruction = is_next_hit ? find_call_instruction(process, return_address) : 0;
    if (instruction)
        return run_to_address(process, instruction, tid, &marker, error);
    return run_to_marker(process, marker, error) &&
           (!call.polls || !return_address ||
            run_to_address(process, return_address, process->stop.thread.tid, NULL, error));
}

bool seek_call(struct replay_process *process, struct analysis *analysis, uint32_t number,
               GError **error)
{
    process->goal_call = number;
    bool succeeded =
        number ? run_to_call(process, analysis, number, error) : replay_rewind(process, 0, error);
    process->goal_call = 0;
    return succeeded;
}
