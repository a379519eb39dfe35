/*
 * Output is buffered, so a printed value is caught as it is formatted, by conditional breakpoints.
 * A failure is due to a non-finite value if that trapped, or if the failing code just compared it.
 */
#include <math.h>
#include <signal.h>

#include "analysis/symbols.h"
#include "replay/address_space.h"
#include "replay/call_markers.h"
#include "replay/condition.h"
#include "replay/execution.h"
#include "replay/instruction_effect.h"
#include "replay/last_definition.h"
#include "replay/modules.h"
#include "replay/nan_occurrence.h"

enum { ARGUMENT_REGISTER_COUNT = 8, MAX_USER_FRAMES = 3, MAX_COMPARISONS = 3 };
enum { MAX_ARRAY_STOPS = 2000, MAX_ARRAY_SIZE = 1 << 26 };
enum { GDB_RAX = 0, GDB_RDX = 3, GDB_RSI = 4 };
#define DOUBLE_EXPONENT_MASK 0x7ff0000000000000
#define FLOAT_EXPONENT_MASK 0x7f800000

enum convention { FORTRAN_SCALAR, FORTRAN_ARRAY, ONE_DOUBLE, VARIADIC = ONE_DOUBLE + 2 };

/* clang-format off */
static const char *const formatters[] = {
    [FORTRAN_SCALAR] = "_gfortran_transfer_real_write",
    [FORTRAN_ARRAY] = "_gfortran_transfer_array_write",
    [ONE_DOUBLE] = "_ZNSo9_M_insertIdEERSoT_", "PyOS_double_to_string",
    [VARIADIC] = "printf", "fprintf", "sprintf", "snprintf", "__printf_chk", "__fprintf_chk",
    "__sprintf_chk", "__snprintf_chk", "PetscPrintf", "PetscFPrintf", "PetscSynchronizedPrintf",
    "PetscViewerASCIIPrintf", NULL,
};
/* clang-format on */

/* Tests the value on top of the stack, and combines the result with the one below by "and". */
static void append_exponent_test(GString *code, uint64_t mask)
{
    condition_append_constant(code, mask);
    condition_append(code, AGENT_BIT_AND);
    condition_append_constant(code, mask);
    condition_append(code, AGENT_EQUAL);
    condition_append(code, AGENT_BIT_AND);
    condition_append(code, AGENT_BIT_OR);
}

static void append_low_byte(GString *code, unsigned number)
{
    condition_append_register(code, number);
    condition_append_constant(code, UINT8_MAX);
    condition_append(code, AGENT_BIT_AND);
}

static GQuark make_condition(size_t formatter)
{
    g_autoptr(GString) code = g_string_new(NULL);

    condition_append_constant(code, 0);
    for (size_t size = sizeof(float); formatter == FORTRAN_SCALAR && size <= sizeof(double);
         size *= 2) {
        append_low_byte(code, GDB_RDX);
        condition_append_constant(code, size);
        condition_append(code, AGENT_EQUAL);
        condition_append_register(code, GDB_RSI);
        condition_append(code, size == sizeof(float) ? AGENT_REF32 : AGENT_REF64);
        append_exponent_test(code,
                             size == sizeof(float) ? FLOAT_EXPONENT_MASK : DOUBLE_EXPONENT_MASK);
    }
    /* A variadic function gets its number of vector arguments in al. */
    for (int i = 0;
         formatter >= ONE_DOUBLE && i < (formatter >= VARIADIC ? ARGUMENT_REGISTER_COUNT : 1);
         i++) {
        condition_append_constant(code, formatter >= VARIADIC ? i : 1);
        if (formatter >= VARIADIC) {
            append_low_byte(code, GDB_RAX);
            condition_append(code, AGENT_LESS_UNSIGNED);
        }
        condition_append_register(code, GDB_XMM0 + i);
        append_exponent_test(code, DOUBLE_EXPONENT_MASK);
    }
    return formatter == FORTRAN_ARRAY ? 0 : condition_finish(code);
}

static bool check_location(struct replay_process *process, struct value_location location,
                           struct occurrence *occurrence)
{
    struct value value;

    if (!read_value(process, location, &value) || isfinite(value_to_double(&value)))
        return false;
    occurrence->location = location;
    occurrence->is_nan = isnan(value_to_double(&value));
    return true;
}

/* Only a contiguous array of reals is searched. */
static bool check_fortran_array(struct replay_process *process, struct occurrence *occurrence)
{
    enum { TYPE_REAL = 3 };
    struct {
        uint64_t base, offset, element_size;
        int32_t version;
        int8_t rank, type;
        int16_t attribute;
        uint64_t span;
    } descriptor;
    struct {
        int64_t stride, lower, upper;
    } dimension;
    uint64_t address = replay_read_register(process, GDB_RSI);
    int64_t count = 1;

    if (!replay_read_data(process, address, &descriptor, sizeof descriptor) ||
        descriptor.type != TYPE_REAL || descriptor.element_size > sizeof(double))
        return false;
    for (int i = 0; i < descriptor.rank; i++) {
        if (!replay_read_data(process, address + sizeof descriptor + i * sizeof dimension,
                              &dimension, sizeof dimension) ||
            dimension.stride != count)
            return false;
        count *= MAX(dimension.upper - dimension.lower + 1, 0);
    }
    size_t size = MIN(count * descriptor.element_size, MAX_ARRAY_SIZE);
    g_autofree uint8_t *bytes = g_malloc(size);
    size_t offset = size && replay_read_data(process, descriptor.base, bytes, size)
                        ? find_non_finite(bytes, size, descriptor.element_size)
                        : size;

    return offset < size &&
           check_location(process,
                          (struct value_location){NO_REGISTER, descriptor.base + offset,
                                                  descriptor.element_size},
                          occurrence);
}

static bool check_arguments(struct replay_process *process, size_t formatter,
                            struct occurrence *occurrence)
{
    int count = formatter >= VARIADIC ? (uint8_t)replay_read_register(process, GDB_RAX) : 1;

    if (formatter == FORTRAN_ARRAY)
        return check_fortran_array(process, occurrence);
    if (formatter == FORTRAN_SCALAR)
        return check_location(
            process,
            (struct value_location){NO_REGISTER, replay_read_register(process, GDB_RSI),
                                    (uint8_t)replay_read_register(process, GDB_RDX)},
            occurrence);
    for (int i = 0; i < MIN(count, ARGUMENT_REGISTER_COUNT); i++)
        if (check_location(process,
                           (struct value_location){FIRST_VECTOR_REGISTER + i, 0, sizeof(double)},
                           occurrence))
            return true;
    return false;
}

/* Any lane of any operand that the current instruction reads. */
static bool check_operands(const struct machine_instruction *instruction,
                           struct occurrence *occurrence)
{
    size_t size = get_float_operand_size(instruction);

    for (int i = 0; size && i < instruction->info.operand_count_visible; i++) {
        struct value_location operand = locate_operand(instruction, &instruction->operands[i]);

        for (size_t offset = 0; instruction->operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_READ &&
                                offset + size <= operand.size;
             offset += size)
            if (check_location(
                    instruction->process,
                    (struct value_location){operand.register_index, operand.address + offset, size},
                    occurrence))
                return true;
    }
    return false;
}

static bool check_trap(struct replay_process *process, struct occurrence *occurrence)
{
    struct machine_instruction instruction;

    if (!read_current_instruction(process, &instruction) || !get_float_operand_size(&instruction))
        return false;
    if (check_operands(&instruction, occurrence))
        return true;
    occurrence->location = locate_operand(&instruction, &instruction.operands[0]);
    occurrence->location.size = get_float_operand_size(&instruction);
    return occurrence->is_trapped = true;
}

static void add_comparisons(struct replay_process *process, uint64_t address, breakpoint_set *set)
{
    g_autoptr(GArray) function = summarize_function(process, address);

    for (guint i = 0; i < function->len; i++)
        if (strstr(ZydisMnemonicGetString(get_summary(function, i)->mnemonic), "comis"))
            add_code_breakpoint(set, get_summary(function, i)->address, 0);
}

static breakpoint_set *list_comparisons(struct occurrence_search *search,
                                        struct replay_process *process)
{
    g_autoptr(GArray) frames = replay_unwind_frames(process, 0);
    breakpoint_set *set = breakpoint_set_new();

    for (guint i = 0, count = 0; i < frames->len && count < MAX_USER_FRAMES; i++) {
        g_autoptr(GArray) frame = g_array_new(false, false, sizeof(struct snapshot_frame));

        g_array_append_vals(frame, get_snapshot_frame(frames, i), 1);
        g_mutex_lock(&search->lock);
        struct stack stack =
            resolve_snapshot_stack(search->analysis, replay_get_rank(process), frame, 0);
        g_mutex_unlock(&search->lock);
        if (!stack.count || !stack.frames[stack.count - 1].is_user)
            continue;
        uint64_t address = read_frame_address(process, frames, i);

        add_comparisons(process, address, set);
        add_comparisons(process, replay_find_hot_part(process, address), set);
        count++;
    }
    return set;
}

static bool check_last_comparisons(struct occurrence_search *search, struct replay_process *process,
                                   struct occurrence *occurrence, GError **error)
{
    g_autoptr(breakpoint_set) set = list_comparisons(search, process);
    struct machine_instruction instruction;
    bool is_hit = set->len;

    for (int i = 0; is_hit && i < MAX_COMPARISONS && !occurrence->location.size; i++) {
        if (!find_last_thread_hit(process, set, &is_hit, error))
            return false;
        if (is_hit && read_current_instruction(process, &instruction))
            check_operands(&instruction, occurrence);
    }
    return true;
}

static bool has_failed(struct occurrence_search *search, const struct rank *rank)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&search->lock);
    struct call_id last = {rank->number, analysis_get_call_count(search->analysis, rank->number)};

    return (last.number && analysis_get_call(search->analysis, last).kind == KIND_ABORT) ||
           (!rank->metadata.stopped_by && (rank->metadata.exit_code > 0 || rank->metadata.signal));
}

/* Runs until it has an occurrence, or to an abort or the end of the recording. */
static bool run_to_occurrence(struct replay_process *process, struct occurrence *occurrence,
                              GError **error)
{
    g_autofree uint64_t *addresses = replay_find_functions(process, "*", formatters);
    g_autoptr(breakpoint_set) set = breakpoint_set_new();

    for (size_t i = 0; formatters[i]; i++)
        if (addresses[i])
            add_code_breakpoint(set, addresses[i], make_condition(i));
    for (int array_stop_count = 0; !replay_is_at_end(process);) {
        if (!replay_run(process, set, &(struct resume_request){.action = RESUME_CONTINUE}, error))
            return false;
        occurrence->kind =
            stop_is_breakpoint(&process->stop) ? OCCURRENCE_OUTPUT : OCCURRENCE_FAILURE;
        if (process->stop.signal == rsp_encode_signal(SIGFPE) && check_trap(process, occurrence))
            break;
        if (process->stop.signal == rsp_encode_signal(SIGABRT))
            break;
        uint64_t pc = occurrence->kind == OCCURRENCE_OUTPUT ? replay_read_pc(process) : 0;

        for (size_t i = 0; pc && formatters[i]; i++)
            if (pc == addresses[i] && check_arguments(process, i, occurrence))
                return true;
        if (pc && pc == addresses[FORTRAN_ARRAY] && ++array_stop_count == MAX_ARRAY_STOPS)
            breakpoint_set_remove(set, &(struct breakpoint){BREAK_SOFTWARE, {pc, 1}, 0});
    }
    return true;
}

bool search_output_and_failure(struct occurrence_search *search, struct replay_engine *engine,
                               int rank, GError **error)
{
    struct replay_process *process = replay_start(engine, rank, error);
    struct occurrence occurrence = {.process = process};
    bool succeeded = process && markers_run_until_loaded(process, error) &&
                     run_to_occurrence(process, &occurrence, error);

    if (succeeded && !occurrence.location.size && replay_is_alive(process) &&
        has_failed(search, process->target->rank))
        succeeded = check_last_comparisons(search, process, &occurrence, error);
    if (succeeded && occurrence.location.size) {
        occurrence.call = (struct call_id){rank, read_last_call(process)};
        add_occurrence(search, occurrence);
    } else {
        replay_free(process);
    }
    return succeeded;
}
