/* Dispatches on the request's "name". rrmpi_remote.py has the sending side. */
#include "cli/gdb/inspection.h"

#include <signal.h>

#include "cli/gdb/cut_commands.h"
#include "recording/rank_list.h"
#include "replay/condition.h"
#include "replay/execution.h"
#include "replay/variable_layout.h"

#define get_integer(request, key) json_integer_value(json_object_get(request, key))
#define get_string(request, key) (json_string_value(json_object_get(request, key)) ?: "")

static GQuark get_bytecode(const json_t *request)
{
    const char *hex = get_string(request, "bytecode");
    g_autofree char *conditions = g_strdup_printf(";X%zx,%s", strlen(hex) / 2, hex);

    return g_quark_from_string(conditions);
}

static void store_condition(struct session *session, const json_t *request)
{
    if (!session->compiled_conditions)
        session->compiled_conditions = breakpoint_set_new();
    breakpoint_set_add(session->compiled_conditions,
                       (struct breakpoint){
                           BREAK_SOFTWARE, {get_integer(request, "pc"), 1}, get_bytecode(request)});
}

void apply_compiled_condition(const struct session *session, struct breakpoint *breakpoint)
{
    const struct breakpoint *compiled =
        session->compiled_conditions ? breakpoint_set_find(session->compiled_conditions, breakpoint)
                                     : NULL;

    if (compiled)
        breakpoint->conditions = compiled->conditions;
}

/*
 * Continues without gdb, whose step over a breakpoint costs more than the rest of a hit. Returns
 * whether the same thread has stopped at the same breakpoint again.
 */
static bool run_to_next_hit(struct session *session, uint64_t pc)
{
    struct replay_process *process = session->process;
    struct resume_request request = {.action = RESUME_CONTINUE};
    g_autoptr(breakpoint_set) set = g_array_copy(process->breakpoints);
    int tid = process->stop.thread.tid;

    memset(request.passed_signals, UINT8_MAX, sizeof request.passed_signals);
    /* rr would also omit the stops of interrupts, which have signal 0, and of breakpoints. */
    request.passed_signals[0] &= ~(1 | 1 << SIGTRAP);
    for (guint i = 0; i < set->len; i++)
        apply_compiled_condition(session, breakpoint_set_get(set, i));
    session->has_unreported_stop = !replay_run(process, set, &request, NULL) ||
                                   !stop_is_breakpoint(&process->stop) ||
                                   process->stop.thread.tid != tid || replay_read_pc(process) != pc;
    return !session->has_unreported_stop;
}

static json_t *format_ranks(const json_t *numbers)
{
    size_t count = json_array_size(numbers);
    g_autofree int *ranks = g_new(int, count);

    for (size_t i = 0; i < count; i++)
        ranks[i] = (int)json_integer_value(json_array_get(numbers, i));
    g_autofree char *list = rank_list_format(ranks, count, SIZE_MAX);

    return json_string(list);
}

json_t *handle_inspection_request(struct session *session, const char *text)
{
    json_auto_t *request = json_loads(text, 0, NULL);
    const char *name = get_string(request, "name");

    if (g_str_equal(name, "describe-variable"))
        return describe_variable(session->process,
                                 &(struct variable_query){get_integer(request, "pc"),
                                                          get_string(request, "variable"),
                                                          (int)get_integer(request, "line"),
                                                          json_object_get(request, "members")});
    if (g_str_equal(name, "evaluate-condition"))
        return json_boolean(condition_evaluate(session->process, get_bytecode(request)));
    if (g_str_equal(name, "next-hit"))
        return json_boolean(run_to_next_hit(session, get_integer(request, "pc")));
    if (g_str_equal(name, "format-ranks"))
        return format_ranks(json_object_get(request, "ranks"));
    if (g_str_equal(name, "begin-cut"))
        return begin_cut(session);
    if (g_str_equal(name, "set-condition"))
        store_condition(session, request);
    else if (g_str_equal(name, "replay-batch"))
        schedule_batch_replay(session, get_integer(request, "index"));
    else if (g_str_equal(name, "move-to-cut"))
        schedule_move_to_cut(session, (int)get_integer(request, "rank"));
    else if (g_str_equal(name, "end-cut"))
        discard_cut_history(session);
    else
        session_set_error(session, "There is no request '%s'.", name);
    return NULL;
}
