/* rrmpi nan: reports the operation that produced the first NaN or infinity that propagated. */
#include "replay/nan.h"

#include <math.h>

#include "cli/cli.h"
#include "cli/format/calls.h"
#include "cli/format/origin.h"
#include "cli/format/progress_bar.h"
#include "replay/checkpoints.h"
#include "support/json.h"

enum { MAX_FRAMES = 24 };

static const char *const occurrence_names[] = {"message", "output", "failure"};

static const char *get_cause_name(enum origin_stop_reason reason)
{
    static const char *const names[ORIGIN_COMPUTED + 1] = {
        [ORIGIN_REDUCTION] = "reduction",
        [ORIGIN_FILE_READ] = "input",
        [ORIGIN_INPUT] = "input",
        [ORIGIN_UNCHANGED] = "constant",
        [ORIGIN_CONSTANT] = "constant",
        [ORIGIN_UNSET_VARIABLE] = "uninitialized",
        [ORIGIN_UNSET_ALLOCATION] = "uninitialized",
        [ORIGIN_COMPUTED] = "operation",
    };

    return names[reason] ? names[reason] : "unknown";
}

/* Where the search ended: at an operation or a store, or else at an MPI call. */
static struct stack get_final_stack(struct analysis *analysis, const struct origin *origin)
{
    const struct origin_step *last =
        origin->steps->len
            ? &g_array_index(origin->steps, struct origin_step, origin->steps->len - 1)
            : NULL;

    if (origin->stop_reason < ORIGIN_UNCHANGED && last && last->call.number)
        return get_call_stack(analysis, last->call);
    return origin->stack;
}

static void append_stack(GString *out, struct stack stack)
{
    for (size_t i = 0; i < MIN(stack.count, MAX_FRAMES); i++)
        append_frame(out, &stack.frames[i]);
    if (stack.count && !find_user_location(stack).frame->file)
        g_string_append(out,
                        "That code has no debug information. Compile it with -g to get lines.\n");
}

static void append_cause(GString *out, struct analysis *analysis, const struct nan_result *result)
{
    const struct origin *origin = &result->origin;
    bool is_nan = origin->operation.name ? isnan(value_to_double(&origin->operation.result))
                                         : result->occurrence.is_nan && !origin->nan_operation.name;
    struct stack stack = get_final_stack(analysis, origin);

    if (origin->operation.name && !origin->operation.result.size)
        g_string_append_printf(out, "Rank %d trapped ", origin->rank);
    else
        g_string_append_printf(out,
                               origin->operation.name ? "Rank %2$d produced %1$s "
                               : origin->stop_reason == ORIGIN_CONSTANT
                                   ? "Rank %2$d used %1$s as a constant "
                                   : "The search traced %1$s back to rank %2$d, ",
                               is_nan ? "the NaN" : "an infinity", origin->rank);
    append_stack_location(out, stack);
    g_string_append(out, origin->operation.name ? ": " : ".\n");
    if (origin->operation.name) {
        append_operation(out, &origin->operation);
        g_string_append_c(out, '\n');
    } else if (origin->stop_reason == ORIGIN_REDUCTION) {
        g_string_append(out, "That reduction produced it from finite values.\n");
    } else if (origin->stop_reason != ORIGIN_CONSTANT) {
        append_stop_reason(out, origin);
    }
    append_stack(out, stack);
}

static void append_path(GString *out, struct analysis *analysis, const struct nan_result *result)
{
    const struct origin *origin = &result->origin;
    const struct occurrence *occurrence = &result->occurrence;

    g_string_append_c(out, '\n');
    for (guint i = origin->steps->len; i-- > 0;)
        append_origin_step(out, analysis, &g_array_index(origin->steps, struct origin_step, i));
    if (origin->nan_operation.name) {
        g_string_append_printf(out, "It became a NaN on rank %d ", origin->nan_operation.rank);
        append_stack_location(out, origin->nan_operation.stack);
        append_operation(g_string_append(out, ": "), &origin->nan_operation);
        g_string_append_c(out, '\n');
    }
    if (occurrence->kind == OCCURRENCE_MESSAGE) {
        append_origin_step(out, analysis,
                           &(struct origin_step){occurrence->call, .kind = STEP_SENT});
        return;
    }
    g_string_append_printf(out, "Rank %d %s ", occurrence->call.rank,
                           occurrence->kind == OCCURRENCE_OUTPUT ? "printed it" : "failed on it");
    append_stack_location(out, result->stack);
    g_string_append(out, ".\n");
}

static void print_text(struct analysis *analysis, const struct nan_result *result)
{
    g_autoptr(GString) out = g_string_new(NULL);

    if (result->is_found) {
        append_cause(out, analysis, result);
        append_path(out, analysis, result);
    } else {
        g_string_append(
            out, "Found no NaN or infinity that reached a message, the output or a failure.\n");
        if (result->has_constant_infinity)
            g_string_append(out,
                            "That excludes the infinities that are constants in the program.\n");
        if (result->unread_count)
            g_string_append_printf(out, "The contents of %lu messages could not be read.\n",
                                   result->unread_count);
    }
    fputs(out->str, stdout);
}

static json_t *float_to_json(const struct value *value)
{
    g_autoptr(GString) text = g_string_new(NULL);

    if (!value->size)
        return json_null();
    append_float(text, value);
    return json_string(text->str);
}

static json_t *location_to_json(int rank, struct stack stack)
{
    json_t *object = stack.count ? frame_to_json(find_user_location(stack).frame)
                                 : json_pack("{sn sn}", "file", "line");
    json_t *frames = json_array();

    for (size_t i = 0; i < stack.count; i++)
        json_array_append_new(frames, frame_to_json(&stack.frames[i]));
    json_object_update_new(object, json_pack("{si so}", "rank", rank, "stack", frames));
    return object;
}

static json_t *add_operation(json_t *object, const struct operation *operation)
{
    json_t *operands = json_array();

    for (int i = 0; i < operation->operand_count; i++)
        json_array_append_new(operands, float_to_json(&operation->operands[i]));
    json_object_update_new(object, json_pack("{so so so}", "operation",
                                             json_from_bytes(operation->name), "operands", operands,
                                             "result", float_to_json(&operation->result)));
    return object;
}

static json_t *result_to_json(struct analysis *analysis, const struct nan_result *result)
{
    const struct origin *origin = &result->origin;
    json_t *object = json_pack("{sb sI}", "found", result->is_found, "unread_messages",
                               (json_int_t)result->unread_count);

    if (!result->is_found)
        return object;
    json_t *messages = json_array();
    const struct operation *nan_operation = &origin->nan_operation;

    for (guint i = origin->steps->len; i-- > 0;)
        if (g_array_index(origin->steps, struct origin_step, i).kind == STEP_SENT)
            json_array_append_new(
                messages,
                call_to_json(analysis, g_array_index(origin->steps, struct origin_step, i).call));
    if (result->occurrence.kind == OCCURRENCE_MESSAGE)
        json_array_append_new(messages, call_to_json(analysis, result->occurrence.call));
    json_object_update_new(object,
                           location_to_json(origin->rank, get_final_stack(analysis, origin)));
    if (origin->operation.name)
        add_operation(object, &origin->operation);
    json_object_update_new(
        object,
        json_pack("{ss ss so so?}", "cause", get_cause_name(origin->stop_reason), "reached",
                  occurrence_names[result->occurrence.kind], "messages", messages, "became_nan",
                  nan_operation->name
                      ? add_operation(location_to_json(nan_operation->rank, nan_operation->stack),
                                      nan_operation)
                      : NULL));
    return object;
}

static void show_trace_progress(G_GNUC_UNUSED struct replay_engine *engine, int rank, uint32_t call)
{
    show_progress_line("Tracing the value back on rank %d, at MPI call %u. Ctrl-C stops.", rank,
                       call);
}

int run_nan_command(int argc, char **argv)
{
    bool json = false;
    struct command_line line = parse_command_line(argc, argv, TAKES_DIRECTORY,
                                                  (struct option_spec[]){OPTION_JSON(json), {0}});
    struct recording *recording = open_recording_or_die(line.directory, NULL);
    struct analysis *analysis = open_analysis_or_die(recording);
    struct replay_engine engine = {recording, find_rr_or_die(), .interrupt_fd = -1,
                                   .on_progress = show_trace_progress};
    struct nan_result result = {0};
    GError *error = NULL;

    if (get_checkpoint_budget(&engine.checkpoint_budget, &error))
        find_nan(analysis, &engine, show_progress_bar, &result, &error);
    clear_progress();
    die_on_error(error);
    if (json)
        print_json(result_to_json(analysis, &result));
    else
        print_text(analysis, &result);
    if (result.is_found)
        origin_clear(&result.origin);
    return EXIT_SUCCESS;
}
