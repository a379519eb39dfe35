/* Follows a value from a store back through registers, to its load or to what computed it. */
#include <math.h>

#include "analysis/user_frames.h"
#include "replay/address_space.h"
#include "replay/execution.h"
#include "replay/last_definition.h"
#include "replay/loop_skip.h"
#include "replay/modules.h"
#include "replay/origin_search.h"

enum { MAX_REGISTER_MOVES = 1024, VISITS_BEFORE_SKIP = 2 };

static bool stop_search(struct origin_search *search, enum origin_stop_reason reason)
{
    search->origin->stop_reason = reason;
    return true;
}

#define unwind_at(search, pc) replay_unwind_stack((search)->analysis, (search)->current, pc)

static struct value get_tracked_part(const struct origin_search *search)
{
    struct value part = {.size = search->query.location.size};

    memcpy(part.bytes, search->value.bytes + search->part_offset, part.size);
    return part;
}

void move_to_location(struct origin_search *search, struct value_location location, size_t offset)
{
    search->part_offset += offset;
    search->query.location = location;
    /* After a copy in smaller units, the source usually has the whole value again. */
    struct value_location whole = {NO_REGISTER, location.address - search->part_offset,
                                   search->value.size};
    struct value value;

    if (is_in_memory(location) && location.size < whole.size &&
        read_value(search->current, whole, &value) && value_equals(&value, &search->value)) {
        search->query.location = whole;
        search->part_offset = 0;
    }
}

static bool is_same_line(struct stack left, struct stack right)
{
    return left.count && right.count &&
           g_str_equal(find_user_location(left).frame->location,
                       find_user_location(right).frame->location);
}

static void forget_store(struct origin_search *search)
{
    g_clear_pointer(&search->store.after, position_unref);
    search->store.address = 0;
    search->store.stack = (struct stack){0};
}

void pass_store(struct origin_search *search)
{
    struct origin_step step = {
        {replay_get_rank(search->current), 0}, STEP_COPIED, .stack = search->store.stack};

    if (step.stack.count)
        g_array_append_val(search->origin->steps, step);
    forget_store(search);
}

/* The copies of a non-finite value are too many to list, so only the earliest is unwound, later. */
static void remember_store(struct origin_search *search, struct position *after, uint64_t address,
                           struct stack stack)
{
    if (is_same_line(stack, search->store.stack))
        forget_store(search);
    pass_store(search);
    search->store.after = position_ref(after);
    search->store.address = address;
    search->store.stack = stack;
}

static bool has_code(const GArray *regions, uint64_t inode)
{
    for (guint i = 0; i < regions->len; i++)
        if (get_region(regions, i)->inode == inode && get_region(regions, i)->is_executable)
            return true;
    return false;
}

static void classify_load(struct origin_search *search, uint64_t instruction)
{
    g_autoptr(GArray) regions = replay_read_regions(search->current);
    const struct region *region = find_region(regions, search->query.location.address);

    g_clear_pointer(&search->visited_operations, g_hash_table_unref);
    search->last_load = search->query.location;
    /* Two runs must find the same store, even if it changed the value in only one of them. */
    search->is_load_repeated = int_map_increment(&search->visited_loads, instruction) > 1 &&
                               !search->query.stops_at_operation;
    /* If the memory turns out to have no store, its first use is the line to report. */
    if ((search->query.is_non_finite || search->query.stops_at_operation) &&
        !search->store.address) {
        g_autoptr(replay_position) position = replay_save_position(search->current);

        remember_store(search, position, instruction, (struct stack){0});
    }
    if (region && region->is_syscall_buffer)
        stop_search(search, ORIGIN_INPUT);
    else if (region && !region->is_writable && region->inode)
        stop_search(search, has_code(regions, region->inode) ? ORIGIN_CONSTANT : ORIGIN_INPUT);
}

static bool follow_copy(struct origin_search *search, const struct machine_instruction *instruction,
                        const struct effect *effect)
{
    struct value value;

    move_to_location(search, effect->sources[0], effect->offset);
    struct value expected = get_tracked_part(search);

    if (read_value(search->current, search->query.location, &value) &&
        !value_equals(&value, &expected))
        return stop_search(search, ORIGIN_UNTRACEABLE);
    if (is_in_memory(search->query.location))
        classify_load(search, instruction->address);
    return true;
}

void follow_input(struct origin_search *search, struct value_location location,
                  const struct value *value)
{
    forget_store(search);
    search->origin->stop_reason = ORIGIN_TRACEABLE;
    search->origin->operation.name = NULL;
    search->query.location = location;
    search->value = *value;
    search->part_offset = 0;
    search->last_load = (struct value_location){0};
    if (is_in_memory(location))
        classify_load(search, replay_read_pc(search->current));
}

static void follow_operand(struct origin_search *search, const struct operation *operation,
                           int index)
{
    if (isnan(value_to_double(&operation->result)) &&
        isinf(value_to_double(&operation->operands[index])) &&
        !search->origin->nan_operation.name) {
        search->origin->nan_operation = *operation;
        search->origin->nan_operation.rank = replay_get_rank(search->current);
        search->origin->nan_operation.stack = unwind_at(search, 0);
    }
    follow_input(search, operation->locations[index], &operation->operands[index]);
}

/* The replay is at the instruction that produced the value. `operation` may be unnamed. */
static bool conclude_operation(struct origin_search *search, struct operation operation,
                               GError **error)
{
    if (!find_math_call(search->current, &operation, error))
        return false;
    int index = operation.is_function && search->query.is_non_finite
                    ? find_non_finite_operand(&operation, true)
                    : -1;

    if (operation.name)
        search->origin->stop_reason = ORIGIN_COMPUTED;
    if (index >= 0) {
        follow_operand(search, &operation, index);
    } else if (operation.name) {
        operation.rank = replay_get_rank(search->current);
        search->origin->stack = operation.stack = unwind_at(search, 0);
        search->origin->operation = operation;
    }
    return true;
}

/* Runs the current instruction, to confirm that it is the one that produced the value. */
static bool check_result(struct origin_search *search, bool *is_confirmed, GError **error)
{
    struct replay_process *process = search->current;
    g_autoptr(replay_position) position = replay_save_position(process);
    g_autoptr(breakpoint_set) empty_set = breakpoint_set_new();
    struct value result;

    if (!replay_run(process, empty_set,
                    &(struct resume_request){RESUME_STEP, .thread = process->stop.thread}, error))
        return false;
    *is_confirmed = read_value(process, search->query.location, &result) &&
                    value_equals(&result, &search->value);
    return position ? replay_go_to(process, position, error) : step_backwards(process, error);
}

static bool follow_computation(struct origin_search *search,
                               const struct machine_instruction *instruction,
                               const struct effect *effect, GError **error)
{
    struct operation operation = {ZydisMnemonicGetString(instruction->info.mnemonic),
                                  .operand_count = effect->source_count, .result = search->value};
    bool is_trapped = search->query.is_trapped, is_confirmed = is_trapped;

    search->query.is_trapped = false;
    for (int i = 0; i < effect->source_count; i++) {
        operation.locations[i] = effect->sources[i];
        if (effect->size != search->value.size && !is_trapped)
            operation.operand_count = 0;
        else if (!read_value(search->current, effect->sources[i], &operation.operands[i]))
            return stop_search(search, ORIGIN_UNTRACEABLE);
    }
    if (is_trapped)
        operation.result.size = 0;
    if (search->query.stops_at_operation) {
        bool is_integer = effect->kind == EFFECT_BITWISE &&
                          !g_regex_match_simple("p[sd]$", operation.name, G_REGEX_RAW, 0);

        if (is_integer || !operation.operand_count)
            operation.name = NULL;
        else if (!check_result(search, &is_confirmed, error))
            return false;
        else if (!is_confirmed)
            return stop_search(search, ORIGIN_UNTRACEABLE);
        stop_search(search, ORIGIN_COMPUTED);
        return conclude_operation(search, operation, error);
    }
    int index = find_non_finite_operand(&operation, effect->kind == EFFECT_ARITHMETIC);

    if (index >= 0) {
        follow_operand(search, &operation, index);
        /* An accumulator's operation is its own predecessor. */
        if (search->query.location.register_index < FIRST_VECTOR_REGISTER ||
            int_map_increment(&search->visited_operations, instruction->address) <
                VISITS_BEFORE_SKIP)
            return true;
        g_hash_table_remove_all(search->visited_operations);
        return skip_equal_iterations(search->current, search->query.location, &search->value,
                                     error);
    }
    if (!is_confirmed && !check_result(search, &is_confirmed, error))
        return false;
    return is_confirmed ? conclude_operation(search, operation, error)
                        : stop_search(search, ORIGIN_UNTRACEABLE);
}

static bool follow_effect(struct origin_search *search,
                          const struct machine_instruction *instruction,
                          const struct effect *effect, GError **error)
{
    bool examines_operations = search->query.is_non_finite || search->query.stops_at_operation;
    bool succeeded = true;

    if (effect->kind == EFFECT_COPY)
        follow_copy(search, instruction, effect);
    else if (effect->kind == EFFECT_CONSTANT)
        stop_search(search, ORIGIN_CONSTANT);
    else if (effect->kind == EFFECT_UNKNOWN)
        stop_search(search, ORIGIN_UNTRACEABLE);
    else if (effect->kind != EFFECT_NONE)
        succeeded = examines_operations ? follow_computation(search, instruction, effect, error)
                                        : stop_search(search, ORIGIN_COMPUTED);
    if (succeeded && examines_operations && search->origin->stop_reason == ORIGIN_CONSTANT)
        return conclude_operation(search, (struct operation){.result = search->value}, error);
    return succeeded;
}

static bool is_in_register(const struct origin_search *search)
{
    return search->origin->stop_reason == ORIGIN_TRACEABLE && !is_in_memory(search->query.location);
}

/* Sets `*is_argument` if the first definition is in a calling function. */
static bool follow_definitions(struct origin_search *search, bool *is_argument, GError **error)
{
    for (int i = 0; is_in_register(search); i++) {
        struct definition definition = {.is_found = search->query.is_trapped};
        struct machine_instruction instruction;
        struct value value = get_tracked_part(search);

        if (!definition.is_found && i < MAX_REGISTER_MOVES &&
            !find_last_definition(search->current, search->query.location.register_index,
                                  &definition, error))
            return false;
        if (!definition.is_found || !read_current_instruction(search->current, &instruction))
            return stop_search(search, ORIGIN_UNTRACEABLE);
        struct effect effect = get_effect(&instruction, search->query.location, &value);

        print_debug_message("register %d was written by %s at %#lx, with effect %d",
                            search->query.location.register_index, get_base_mnemonic(&instruction),
                            instruction.address, effect.kind);
        *is_argument |= definition.is_in_caller;
        if (!follow_effect(search, &instruction, &effect, error))
            return false;
    }
    return true;
}

bool follow_register(struct origin_search *search, GError **error)
{
    return follow_definitions(search, &(bool){false}, error);
}

static bool follow_store_instruction(struct origin_search *search, const struct last_store *store,
                                     GError **error)
{
    const struct machine_instruction *instruction = &store->instruction;
    const ZydisDecodedOperand *destination = &instruction->operands[0];
    bool is_push = instruction->info.mnemonic == ZYDIS_MNEMONIC_PUSH, is_argument = false;
    bool is_to_frame = destination->type == ZYDIS_OPERAND_TYPE_MEMORY &&
                       (destination->mem.base == ZYDIS_REGISTER_RSP ||
                        destination->mem.base == ZYDIS_REGISTER_RBP);
    struct stack stack =
        search->query.is_non_finite ? (struct stack){0} : unwind_at(search, instruction->address);
    uint64_t address =
        is_push ? replay_read_pc(search->current) + instruction->info.length : instruction->address;

    print_debug_message("%#lx was written by %s at %#lx, with effect %d",
                        search->query.location.address, get_base_mnemonic(instruction),
                        instruction->address, store->effect.kind);
    /* Arithmetic on the way makes the store irrelevant, and forgets it. */
    if (search->query.is_non_finite && (!is_push || !search->store.address))
        remember_store(search, store->after, address, stack);
    if (!follow_effect(search, instruction, &store->effect, error) ||
        !follow_definitions(search, &is_argument, error))
        return false;
    if (!search->query.is_non_finite &&
        (!search->store.address || !(is_push || (is_to_frame && is_argument))))
        remember_store(search, store->after, address, stack);
    return true;
}

bool follow_store(struct origin_search *search, const struct last_store *store, bool is_inside_call,
                  GError **error)
{
    static const uint8_t zeros[MAX_WATCH_SIZE];
    struct origin *origin = search->origin;

    origin->may_be_stored_again = !store->is_exact;
    switch (store->kind) {
    case STORE_INSTRUCTION:
        if (!is_inside_call)
            return follow_store_instruction(search, store, error);
        remember_store(search, store->after, store->instruction.address,
                       unwind_at(search, store->instruction.address));
        return stop_search(search, ORIGIN_MPI_RESULT);
    case STORE_NEW_FRAME:
    case STORE_NEW_ALLOCATION:
        origin->unset_stack = unwind_at(search, 0);
        return stop_search(search, store->kind == STORE_NEW_FRAME ? ORIGIN_UNSET_VARIABLE
                                                                  : ORIGIN_UNSET_ALLOCATION);
    case STORE_SYSTEM_CALL:
        remember_store(search, store->after, replay_read_pc(search->current), unwind_at(search, 0));
        return stop_search(search, ORIGIN_INPUT);
    default:
        return stop_search(search,
                           store->kind == STORE_NEW_MAPPING &&
                                   memcmp(search->value.bytes, zeros, search->value.size) != 0
                               ? ORIGIN_INPUT
                               : ORIGIN_UNCHANGED);
    }
}

static bool is_parsing_text(struct stack stack)
{
    for (size_t i = 0; i < stack.count; i++)
        if (stack.frames[i].function && !stack.frames[i].is_user &&
            g_regex_match_simple("strto(d|f|ld)|scanf|^atof$|^_gfortran_transfer_[a-z0-9]+$",
                                 stack.frames[i].function, G_REGEX_RAW, 0))
            return true;
    return false;
}

bool finish_search(struct origin_search *search, GError **error)
{
    struct origin *origin = search->origin;
    bool is_at_operation = origin->operation.name || (search->query.stops_at_operation &&
                                                      origin->stop_reason == ORIGIN_COMPUTED);

    if ((search->query.is_non_finite || search->query.stops_at_operation) &&
        !origin->operation.name)
        origin->stack = unwind_at(search, 0);
    origin->rank = replay_get_rank(search->current);
    if (is_parsing_text(origin->stack)) {
        origin->stop_reason = ORIGIN_INPUT;
        origin->operation.name = NULL;
    } else if (search->store.after && !is_at_operation) {
        if (!replay_go_to(search->current, search->store.after, error))
            return false;
        origin->stack = search->store.stack.count ? search->store.stack
                                                  : unwind_at(search, search->store.address);
        origin->store = search->current;
    }
    return true;
}
