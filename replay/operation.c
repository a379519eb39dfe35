/* libm produces a NaN by dividing 0 by 0 in an internal function, which tells its user nothing. */
#include "replay/operation.h"

#include <math.h>

#include "replay/last_definition.h"
#include "replay/machine_code.h"
#include "replay/modules.h"

static bool is_in_math_library(const struct snapshot_frame *frame)
{
    return frame->module &&
           g_regex_match_simple("/lib(m|imf)[.-][^/]*$", frame->module, G_REGEX_RAW, 0);
}

/* The call goes through a slot of the GOT, either directly or by way of the PLT. */
static const char *find_callee_name(struct replay_process *process, uint64_t address)
{
    enum { MAX_STUB_INSTRUCTIONS = 4 };
    struct machine_instruction instruction;

    for (int i = 0;
         i < MAX_STUB_INSTRUCTIONS && read_machine_instruction(process, address, &instruction);
         i++) {
        struct instruction_summary summary = summarize_instruction(&instruction);

        if (summary.transfer != TRANSFER_NONE && !summary.target)
            return replay_find_import_name(
                process, locate_operand(&instruction, &instruction.operands[0]).address);
        address = summary.target ? summary.target : summary.end;
    }
    return NULL;
}

/* Only for the functions whose floating-point arguments all have the type of the result. */
static int count_arguments(const char *name)
{
    if (g_regex_match_simple("^(pow|atan2|fmod|remainder|hypot|fdim|fmax|fmin)f?$", name, 0, 0))
        return 2;
    return g_regex_match_simple(
        "^(a?(sin|cos|tan)h?|sincos|(log|exp)(2|10)?|log1p|expm1|sqrt|cbrt|[lt]gamma|[yj][01n]|"
        "erfc?|ldexp|scalbn)f?$",
        name, 0, 0);
}

bool find_math_call(struct replay_process *process, struct operation *operation, GError **error)
{
    g_autoptr(GArray) frames = replay_unwind_frames(process, 0);
    guint caller = 0;
    bool is_found;

    while (caller < frames->len && is_in_math_library(get_snapshot_frame(frames, caller)))
        caller++;
    uint64_t call =
        caller && caller < frames->len
            ? find_preceding_instruction(process, read_frame_address(process, frames, caller) + 1)
            : 0;
    const char *name = call ? find_callee_name(process, call) : NULL;

    if (!name || !count_arguments(name))
        return true;
    g_autoptr(breakpoint_set) set = add_code_breakpoint(breakpoint_set_new(), call, 0);

    if (!find_last_thread_hit(process, set, &is_found, error))
        return false;
    if (!is_found)
        return true;
    size_t size =
        g_str_has_suffix(name, "f") && !g_str_equal(name, "erf") ? sizeof(float) : sizeof(double);

    *operation = (struct operation){name, true, .operand_count = count_arguments(name),
                                    .result = operation->result};
    for (int i = 0; i < operation->operand_count; i++) {
        operation->locations[i] = (struct value_location){FIRST_VECTOR_REGISTER + i, 0, size};
        read_value(process, operation->locations[i], &operation->operands[i]);
    }
    return true;
}

/* The bits of a non-finite `value` that an operation passes on: neither its sign nor "quiet". */
static uint64_t get_payload(const struct value *value)
{
    uint64_t bits = 0;

    memcpy(&bits, value->bytes, MIN(value->size, sizeof bits));
    return bits & (value->size == sizeof(float) ? (1ULL << (FLT_MANT_DIG - 2)) - 1
                                                : (1ULL << (DBL_MANT_DIG - 2)) - 1);
}

int find_non_finite_operand(const struct operation *operation, bool is_arithmetic)
{
    const struct value *result = &operation->result;
    int best_index = -1, best_score = 0;

    for (int i = 0; i < operation->operand_count; i++) {
        const struct value *operand = &operation->operands[i];
        double number = value_to_double(operand);
        /* A mask of ones, as for an absolute value, is a NaN too, but has another payload. */
        bool is_same = operand->size == result->size &&
                       get_payload(operand) == get_payload(result) &&
                       fpclassify(number) == fpclassify(value_to_double(result));
        int score = isfinite(number) ? 0
                    : is_same        ? 3 + value_equals(operand, result)
                                     : is_arithmetic * (1 + !!isnan(number));

        if (score > best_score) {
            best_index = i;
            best_score = score;
        }
    }
    return best_index;
}
