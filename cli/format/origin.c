/* The search goes back in time, and so do these lines. */
#include "cli/format/origin.h"

#include <math.h>

#include "cli/format/calls.h"
#include "cli/format/values.h"

static const char *const stop_messages[ORIGIN_COMPUTED + 1] = {
    [ORIGIN_AMBIGUOUS_SENDER] = "MPI leaves open which send it matched. 'mpi sender' lists them.",
    [ORIGIN_SENDER_NOT_RECORDED] = "Its sender is not in the recording.",
    [ORIGIN_AMBIGUOUS_READ] = "The target's window changed concurrently, and the value does not "
                              "identify which write it read.",
    [ORIGIN_AMBIGUOUS_WRITE] =
        "The recording does not show which write to that window was the last.",
    [ORIGIN_UNKNOWN_LAYOUT] = "The journal does not have the layout of that transfer, so the "
                              "matching element is not known.",
    [ORIGIN_ACCUMULATION] = "That call combined its buffer with the previous value in the window.",
    [ORIGIN_FILE_READ] = "That call read it from a file.",
    [ORIGIN_REDUCTION] = "It combines the values of several ranks, and none of them is followed. "
                         "'mpi origin --rank R EXPRESSION' follows that of rank R.",
    [ORIGIN_SEND_BUFFER_DIFFERS] = "But that buffer held another value when the send began. Was it "
                                   "changed before the send was complete?",
    [ORIGIN_UNCHANGED] = "It comes from memory that was never written since the program started.",
    [ORIGIN_INPUT] =
        "It is input: it was read from a file, or from another source outside the program.",
    [ORIGIN_UNTRACEABLE] = "The search cannot follow the value through an instruction, so its "
                           "earlier history is unknown.",
    [ORIGIN_MPI_RESULT] = "It was stored during an MPI call, but is not part of a message.",
};

void append_float(GString *out, const struct value *value)
{
    struct value_run run = {NULL, BASIC_FLOAT, 0, 1, (int64_t)value->size, (int64_t)value->size};

    if (isnan(value_to_double(value)))
        g_string_append(out, "NaN");
    else
        append_value(out, &run, value->bytes);
}

void append_operation(GString *out, const struct operation *operation)
{
    static const char *const names[] = {"add", "sub", "mul", "div"}, symbols[] = "+-*/";
    const char *name = operation->name + (*operation->name == 'v');
    size_t index = 0;

    while (index < G_N_ELEMENTS(names) &&
           !(g_str_has_prefix(name, names[index]) && strlen(name) == strlen("addsd")))
        index++;
    if (index < G_N_ELEMENTS(names) && operation->operand_count == 2) {
        append_float(out, &operation->operands[0]);
        g_string_append_printf(out, " %c ", symbols[index]);
        append_float(out, &operation->operands[1]);
    } else {
        append_sanitized(out, operation->name);
        g_string_append_c(out, '(');
        for (int i = 0; i < operation->operand_count; i++)
            append_float(g_string_append(out, i ? ", " : ""), &operation->operands[i]);
        g_string_append_c(out, ')');
    }
    g_string_append(out, operation->result.size ? " = " : " raised SIGFPE");
    if (operation->result.size)
        append_float(out, &operation->result);
}

void append_stack_location(GString *out, struct stack stack)
{
    g_autofree char *text = stack.count ? describe_user_location(stack) : NULL;

    append_sanitized(out, text ? text : "at an unknown location");
}

static void append_contributions(GString *out, const struct reduction_inputs *inputs)
{
    static const char *const reasons[] = {
        [SELECTED_CHOSEN] = "as chosen",
        [SELECTED_NON_FINITE] = "not finite",
        [SELECTED_RESULT] = "the result",
        [SELECTED_EXTREME] = "the most extreme",
    };
    const struct contribution *items = inputs->list.items;

    g_string_append(out, "That is a reduction of:\n");
    for (uint32_t first = 0, end; first < inputs->list.count; first = end) {
        bool is_selected = inputs->selection && first == inputs->selected;

        for (end = first + 1; end < inputs->list.count && !is_selected &&
                              !(inputs->selection && end == inputs->selected) &&
                              items[end].rank == items[end - 1].rank + 1 &&
                              value_equals(&items[end].value, &items[first].value);)
            end++;
        if (end - first > 1)
            g_string_append_printf(out, "  ranks %d-%d: ", items[first].rank, items[end - 1].rank);
        else
            g_string_append_printf(out, "  rank %d: ", items[first].rank);
        struct value_run run = describe_contribution(inputs, &items[first].value);

        if (run.value_size)
            append_value(out, &run, items[first].value.bytes);
        else
            g_string_append(out, "not read");
        if (is_selected)
            g_string_append_printf(out, "  <- followed: %s", reasons[inputs->selection]);
        g_string_append_c(out, '\n');
    }
}

void append_origin_step(GString *out, struct analysis *analysis, const struct origin_step *step)
{
    static const char *const verbs[] = {"received",      "sent",   "may have received",
                                        "may have sent", "copied", "computed"};

    if (step->kind == STEP_REDUCED) {
        append_contributions(out, &step->inputs);
        return;
    }
    g_string_append_printf(out, "Rank %d %s it ", step->call.rank, verbs[step->kind]);
    if (step->kind == STEP_COPIED || step->kind == STEP_COMPUTED) {
        append_stack_location(out, step->stack);
    } else {
        g_string_append_printf(out, "in call %u, ", step->call.number);
        append_call(out, analysis, step->call);
    }
    if (step->kind == STEP_COMPUTED)
        g_string_append(out, ", from a value that already differed");
    if (step->has_offset)
        g_string_append_printf(out, ", at byte %ld of its buffer", step->offset);
    g_string_append(out, ".\n");
}

void append_stop_reason(GString *out, const struct origin *origin)
{
    struct stack stack = origin->unset_stack;

    if (origin->stop_reason == ORIGIN_UNSET_VARIABLE) {
        g_string_append_printf(out, "It comes from %s on rank %d: a local variable of ",
                               origin->may_be_stored_again ? "memory that may be uninitialized"
                                                           : "uninitialized memory",
                               origin->rank);
        append_sanitized(out, !stack.count               ? "a function"
                              : stack.frames[0].function ? stack.frames[0].function
                                                         : stack.frames[0].location);
        g_string_append_printf(out, ", which %s it.\n",
                               origin->may_be_stored_again ? "has not changed" : "never set");
    } else if (origin->stop_reason == ORIGIN_UNSET_ALLOCATION) {
        g_string_append_printf(
            out, "It comes from uninitialized memory, never written since rank %d allocated it ",
            origin->rank);
        append_stack_location(out, stack);
        g_string_append(out, ".\n");
    } else if (origin->stop_reason == ORIGIN_UNCHANGED && origin->may_be_stored_again) {
        g_string_append(out,
                        "It comes from memory that has not changed since the program started.\n");
    } else if (stop_messages[origin->stop_reason]) {
        g_string_append_printf(out, "%s\n", stop_messages[origin->stop_reason]);
    } else if (origin->may_be_stored_again) {
        g_string_append(out,
                        "This is the last change. Later stores of the same value are possible.\n");
    }
}
