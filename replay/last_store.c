/*
 * rr reports a write watchpoint only if the value changes. So this goes back through the accesses
 * until one is a store, and resorts to the last change only if there are many loads in between.
 */
#include "replay/last_store.h"

#include "replay/address_space.h"
#include "replay/condition.h"
#include "replay/control_flow.h"
#include "replay/last_definition.h"
#include "replay/modules.h"
#include "replay/reverse.h"

enum { MAX_SKIPPED_HITS = 8, RED_ZONE_SIZE = 128, GDB_RAX = 0, CHUNK_FLAG_BITS = 7 };

/* The instant at which a stack frame begins. */
struct frame_entry {
    uint64_t address, stack_pointer;
};

static struct frame_entry find_frame_entry(struct replay_process *process, const GArray *regions,
                                           uint64_t address)
{
    uint64_t stack_pointer = replay_read_register(process, REGISTER_RSP);

    if (address < stack_pointer - RED_ZONE_SIZE ||
        find_region(regions, address) != find_region(regions, stack_pointer))
        return (struct frame_entry){0};
    g_autoptr(GArray) frames = replay_unwind_frames(process, 0);

    for (guint i = 1; i < frames->len; i++) {
        uint64_t entry_stack_pointer =
            get_snapshot_frame(frames, i)->stack_pointer - sizeof address;

        if (address < entry_stack_pointer)
            return (struct frame_entry){
                find_function(process, read_frame_address(process, frames, i - 1)).address,
                entry_stack_pointer};
    }
    return (struct frame_entry){0};
}

/* A store that changes no register can be decoded after it has run, which saves a step back. */
static bool decode_plain_store(struct replay_process *process, struct memory_range range,
                               const struct value *value, struct last_store *store)
{
    uint64_t address = find_preceding_instruction(process, replay_read_pc(process));

    if (!address || !read_machine_instruction(process, address, &store->instruction) ||
        summarize_instruction(&store->instruction).written_registers ||
        store->instruction.info.meta.category != ZYDIS_CATEGORY_DATAXFER)
        return false;
    store->effect = get_effect(&store->instruction, make_memory_location(range), value);
    return store->effect.kind != EFFECT_NONE;
}

/* The replay is just after an access to `range`. Leaves store->kind unchanged if it was a load. */
static bool classify_access(struct replay_process *process, struct memory_range range,
                            struct last_store *store, GError **error)
{
    struct value value, previous;

    position_unref(store->after);
    store->after = replay_save_position(process);
    read_value(process, make_memory_location(range), &value);
    if (decode_plain_store(process, range, &value, store)) {
        store->kind = STORE_INSTRUCTION;
        return true;
    }
    if (!step_backwards(process, error))
        return false;
    store->effect = read_current_instruction(process, &store->instruction)
                        ? get_effect(&store->instruction, make_memory_location(range), &value)
                        : (struct effect){.kind = EFFECT_NONE};
    if (!read_value(process, make_memory_location(range), &previous))
        store->kind = STORE_NEW_MAPPING;
    else if (store->effect.kind != EFFECT_NONE)
        store->kind = STORE_INSTRUCTION;
    else if (!value_equals(&value, &previous))
        store->kind = STORE_SYSTEM_CALL;
    return true;
}

/* Holds if the block at rax contains `address`. glibc stores its size in the word before it. */
static GQuark make_allocation_condition(uint64_t address)
{
    g_autoptr(GString) code = g_string_new(NULL);

    condition_append_constant(code, address);
    condition_append_register(code, GDB_RAX);
    condition_append(code, AGENT_SUB);
    condition_append_register(code, GDB_RAX);
    condition_append_constant(code, sizeof address);
    condition_append(code, AGENT_SUB);
    condition_append(code, AGENT_REF64);
    condition_append_constant(code, ~(uint64_t)CHUNK_FLAG_BITS);
    condition_append(code, AGENT_BIT_AND);
    condition_append_constant(code, sizeof address);
    condition_append(code, AGENT_SUB);
    condition_append(code, AGENT_LESS_UNSIGNED);
    return condition_finish(code);
}

/* Searches from `start` back to `store` for the malloc that returned `address`. */
static bool find_later_allocation(struct replay_process *process, struct position *start,
                                  uint64_t address, struct last_store *store, GError **error)
{
    g_autofree uint64_t *entry =
        replay_find_functions(process, "*/libc.so*", (const char *[]){"malloc", NULL});
    g_autoptr(GArray) function = summarize_function(process, *entry);
    g_autoptr(breakpoint_set) set = breakpoint_set_new();
    g_autoptr(replay_position) position = replay_save_position(process);
    bool is_found, is_string = store->instruction.info.meta.category == ZYDIS_CATEGORY_STRINGOP;

    for (guint i = 0; i < function->len; i++)
        if (get_summary(function, i)->transfer == TRANSFER_RETURN)
            add_code_breakpoint(set, get_summary(function, i)->address,
                                make_allocation_condition(address));
    if (!set->len || !position)
        return true;
    add_code_breakpoint(set, store->instruction.address,
                        is_string ? 0 : condition_match_registers(process));
    if (!replay_go_to(process, start, error) ||
        !replay_find_last_hit(process, set, (struct call_marker){0}, &is_found, error))
        return false;
    if (!is_found || replay_read_pc(process) == store->instruction.address ||
        !replay_read_register(process, GDB_RAX))
        return replay_go_to(process, position, error);
    store->kind = STORE_NEW_ALLOCATION;
    return true;
}

static GQuark make_stack_pointer_condition(uint64_t stack_pointer)
{
    g_autoptr(GString) code = g_string_new(NULL);

    condition_append_register(code, REGISTER_RSP);
    condition_append_constant(code, stack_pointer);
    condition_append(code, AGENT_EQUAL);
    return condition_finish(code);
}

/* NOLINTNEXTLINE(misc-no-recursion): at most once */
bool find_last_store(struct replay_process *process, struct memory_range range,
                     struct call_marker since, bool accepts_last_change, struct last_store *store,
                     GError **error)
{
    g_autoptr(replay_position) start = replay_save_position(process);
    g_autoptr(GArray) regions = replay_read_regions(process);
    const struct region *region = find_region(regions, range.address);
    struct frame_entry entry = find_frame_entry(process, regions, range.address);
    bool is_found = true, is_on_heap = region && !region->inode && !entry.address;

    *store = (struct last_store){.is_exact = !accepts_last_change};
    for (int i = 0; is_found && store->kind == STORE_NONE; i++) {
        store->is_exact &= i < MAX_SKIPPED_HITS;
        g_autoptr(breakpoint_set) set = breakpoint_set_add(
            breakpoint_set_new(),
            (struct breakpoint){store->is_exact ? WATCH_ACCESS : WATCH_WRITE, range, 0});

        if (entry.address)
            add_code_breakpoint(set, entry.address,
                                make_stack_pointer_condition(entry.stack_pointer));
        if (!replay_find_last_hit(process, set, since, &is_found, error))
            return false;
        if (!is_found)
            return !i || !start || replay_go_to(process, start, error);
        if (process->stop.kind == STOP_WATCHPOINT) {
            if (!classify_access(process, range, store, error))
                return false;
        } else if (replay_read_register(process, REGISTER_RSP) == entry.stack_pointer) {
            store->kind = STORE_NEW_FRAME;
        }
        is_found = process->stop.kind != STOP_HISTORY_START;
    }
    /* The frame may have stored the value that an earlier one had left. */
    if (store->kind == STORE_NEW_FRAME && accepts_last_change && start)
        return replay_go_to(process, start, error) &&
               find_last_store(process, range, since, false, store, error);
    return store->kind != STORE_INSTRUCTION || !store->is_exact || !is_on_heap || !start ||
           find_later_allocation(process, start, range.address, store, error);
}
