/* A condition can read only a register's low 8 bytes. For other lanes, this bisects the hits. */
#include "replay/loop_skip.h"

#include "replay/checkpoints.h"
#include "replay/condition.h"
#include "replay/execution.h"
#include "replay/last_definition.h"
#include "replay/reverse.h"
#include "replay/scan.h"

static bool has_value(struct replay_process *process, struct value_location location,
                      const struct value *expected)
{
    struct value value;

    return read_value(process, location, &value) && value_equals(&value, expected);
}

static bool skip_by_condition(struct replay_process *process, struct value_location location,
                              const struct value *value, GError **error)
{
    g_autoptr(GString) code = g_string_new(NULL);
    uint64_t pc = replay_read_pc(process), bits = 0, mask = 0;
    bool is_found;

    memcpy((char *)&bits + location.address, value->bytes, value->size);
    memset((char *)&mask + location.address, UINT8_MAX, value->size);
    condition_append_register(code, GDB_XMM0 + location.register_index - FIRST_VECTOR_REGISTER);
    condition_append_constant(code, mask);
    condition_append(code, AGENT_BIT_AND);
    condition_append_constant(code, bits);
    condition_append(code, AGENT_BIT_XOR);
    g_autoptr(breakpoint_set) set =
        add_code_breakpoint(breakpoint_set_new(), pc, condition_finish(code));

    if (!replay_find_last_hit(process, set, (struct call_marker){0}, &is_found, error))
        return false;
    return !is_found || run_thread_to_address(process, pc, error);
}

static bool skip_by_bisection(struct replay_process *process, struct value_location location,
                              const struct value *value, GError **error)
{
    g_autoptr(replay_position) end = position_ref(process->position), best = position_ref(end);
    const struct checkpoint *checkpoint = checkpoint_find_before(process, end);
    g_autoptr(replay_position) start = position_ref(checkpoint ? checkpoint->position : NULL);
    g_autoptr(breakpoint_set) set =
        add_code_breakpoint(breakpoint_set_new(), replay_read_pc(process), 0);
    struct scan count = {end, set, .tid = process->stop.thread.tid};
    bool succeeded =
        !start || (replay_go_to(process, start, error) && scan_forward(process, &count, error));

    position_unref(count.last_hit);
    /* Hit `high` has the value, and hit `low` does not. The distance doubles until one is found. */
    for (uint64_t low = 0, high = count.hit_count, distance = 1; succeeded && low + 1 < high;
         distance *= 2) {
        uint64_t number = !low && distance < high ? high - distance : low + (high - low) / 2;
        struct scan advance = {end, set, count.tid, .hit_limit = number};

        succeeded = replay_go_to(process, start, error) && scan_forward(process, &advance, error);
        position_unref(advance.last_hit);
        if (succeeded && has_value(process, location, value)) {
            position_assign(&best, process->position);
            high = number;
        } else {
            low = number;
        }
    }
    return succeeded && replay_go_to(process, best, error);
}

bool skip_equal_iterations(struct replay_process *process, struct value_location location,
                           const struct value *value, GError **error)
{
    if (location.address + location.size <= sizeof(uint64_t))
        return skip_by_condition(process, location, value, error);
    return !process->control || skip_by_bisection(process, location, value, error);
}
