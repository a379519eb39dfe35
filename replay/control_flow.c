/* Decodes whole functions. Their bounds come from .eh_frame_hdr, which stripped code also has. */
#include "replay/control_flow.h"

#include <elf.h>

#include "common/elf_dynamic.h"
#include "common/instruction.h"
#include "replay/address_space.h"
#include "replay/probe.h"

enum {
    MAX_FUNCTION_SIZE = 1 << 20,
    MAX_BLOCK_LENGTH = 24,
    MAX_BREAKPOINTS = 48,
    MAX_SEGMENTS = 32
};
enum { OPCODE_RET = 0xc3, OPCODE_INDIRECT = 0xff, INDIRECT_JUMP_EXTENSION = 4 };
/* Version 1, then the encodings that linkers use for the pointer, the count and the table. */
#define SEARCH_TABLE_MAGIC "\x01\x1b\x03\x3b"

#define get_instruction(function, index) (&g_array_index(function, struct instruction, index))

/* The address of .eh_frame_hdr in the file that is mapped at `address`, or 0. */
static uint64_t find_search_table(struct replay_process *process, uint64_t address)
{
    g_autoptr(GArray) regions =
        process->control ? read_regions(process->control->pid) : replay_read_regions(process);
    const struct region *region = find_region(regions, address);
    Elf64_Phdr segments[MAX_SEGMENTS];
    Elf64_Ehdr header;

    /* rr maps some segments from its trace, so the file's first region is found by its contents. */
    for (; region && region >= get_region(regions, 0); region--) {
        if (!replay_read_data(process, region->start, &header, sizeof header) ||
            memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
            continue;
        if (header.e_phnum > MAX_SEGMENTS ||
            !replay_read_data(process, region->start + header.e_phoff, segments,
                              header.e_phnum * sizeof *segments))
            return 0;
        const Elf64_Phdr *table = elf_find_segment(segments, header.e_phnum, PT_GNU_EH_FRAME);
        return table ? table->p_vaddr + (header.e_type == ET_DYN ? region->start : 0) : 0;
    }
    return 0;
}

struct memory_range find_function(struct replay_process *process, uint64_t address)
{
    uint64_t table = find_search_table(process, address);
    struct {
        char magic[4];
        uint32_t frames, count;
    } header;
    struct {
        int32_t start, description;
    } entry, found = {0};
    uint32_t description[4]; /* its length, its common part, the function's start and its size */

    if (!table || !replay_read_data(process, table, &header, sizeof header) ||
        memcmp(header.magic, SEARCH_TABLE_MAGIC, sizeof header.magic) != 0)
        return (struct memory_range){0};
    for (uint32_t low = 0, high = header.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;

        if (replay_read_data(process, table + sizeof header + middle * sizeof entry, &entry,
                             sizeof entry) &&
            table + entry.start <= address) {
            found = entry;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if (!found.description ||
        !replay_read_data(process, table + found.description, description, sizeof description) ||
        address - (table + found.start) >= description[3])
        return (struct memory_range){0};
    return (struct memory_range){table + found.start, MIN(description[3], MAX_FUNCTION_SIZE)};
}

/* Returns an array of struct instruction. It ends early at one whose length is not certain. */
static GArray *decode_function(struct replay_process *process, uint64_t address)
{
    struct memory_range range = find_function(process, address);
    GArray *function = g_array_new(false, false, sizeof(struct instruction));
    g_autofree uint8_t *bytes = g_malloc0(range.size + MAX_INSTRUCTION_LENGTH);

    if (!range.size || !replay_read_memory(process, range.address, bytes, range.size))
        return function;
    for (size_t offset = 0; offset < range.size;) {
        struct instruction instruction = {.address = range.address + offset};

        memcpy(instruction.bytes, bytes + offset, sizeof instruction.bytes);
        instruction_decode(&instruction);
        if (instruction.kind == INSTRUCTION_UNSUPPORTED && instruction.opcode != OPCODE_INDIRECT)
            break;
        g_array_append_val(function, instruction);
        offset += instruction.length;
    }
    return function;
}

static bool is_return(const struct instruction *instruction)
{
    return instruction->opcode == OPCODE_RET && instruction->length <= 2;
}

static bool is_indirect_jump(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_PLAIN && instruction->opcode == OPCODE_INDIRECT &&
           (instruction->bytes[instruction->modrm_offset] >> 3 & 7) == INDIRECT_JUMP_EXTENSION;
}

#define is_direct_jump(instruction)                                                                \
    ((instruction)->kind == INSTRUCTION_JUMP || (instruction)->kind == INSTRUCTION_CONDITIONAL_JUMP)
#define is_call(instruction) ((instruction)->kind >= INSTRUCTION_CALL)

static void add_breakpoint(breakpoint_set *set, uint64_t address)
{
    if (set->len < MAX_BREAKPOINTS)
        breakpoint_set_add(set, (struct breakpoint){BREAK_SOFTWARE, {address, 1}, 0});
}

void add_function_exits(struct replay_process *process, uint64_t address, breakpoint_set *set)
{
    g_autoptr(GArray) function = decode_function(process, address);

    for (guint i = 0; i < function->len; i++) {
        const struct instruction *instruction = get_instruction(function, i);
        bool is_tail_call =
            is_direct_jump(instruction) &&
            (instruction->target < get_instruction(function, 0)->address ||
             instruction->target > get_instruction(function, function->len - 1)->address);

        if (is_return(instruction) || is_tail_call)
            add_breakpoint(set, instruction->address);
    }
}

/* The function that `call` has called, which may be behind a PLT entry; or 0. */
static uint64_t find_callee(struct replay_process *process, const struct instruction *call)
{
    static const char endbr64[] = "\xf3\x0f\x1e\xfa";
    struct instruction jump = *call;
    uint64_t callee = 0;

    if (call->kind == INSTRUCTION_CALL) {
        callee = call->target;
        jump = replay_read_instruction(process, callee);
        if (memcmp(jump.bytes, endbr64, strlen(endbr64)) == 0)
            jump = replay_read_instruction(process, callee + strlen(endbr64));
        if (!is_indirect_jump(&jump))
            return callee;
    }
    if (jump.is_rip_relative)
        replay_read_memory(process, jump.target, &callee, sizeof callee);
    return callee;
}

/* Adds the ways to reach `address`. Returns whether they include the function's entry. */
static bool add_block_entries(struct replay_process *process, uint64_t address, breakpoint_set *set)
{
    g_autoptr(GArray) function = decode_function(process, address);
    guint last = 0, first;

    while (last < function->len && get_instruction(function, last)->address != address)
        last++;
    if (last == function->len)
        return true;
    for (first = last; first && last - first < MAX_BLOCK_LENGTH; first--) {
        const struct instruction *previous = get_instruction(function, first - 1);

        if (is_call(previous) && first == last) {
            add_breakpoint(set, previous->address);
            add_function_exits(process, find_callee(process, previous), set);
        }
        if (is_call(previous) || previous->kind == INSTRUCTION_JUMP || is_return(previous) ||
            is_indirect_jump(previous))
            break;
    }
    if (first < last)
        add_breakpoint(set, get_instruction(function, first)->address);
    for (guint i = 0; i < function->len; i++) {
        const struct instruction *source = get_instruction(function, i);

        if (is_indirect_jump(source) ||
            (is_direct_jump(source) && source->target <= address &&
             source->target >= get_instruction(function, first)->address + (first < last)))
            add_breakpoint(set, source->address);
    }
    return !last;
}

void add_predecessors(struct replay_process *process, uint64_t pc, uint64_t return_address,
                      breakpoint_set *set)
{
    if (!add_block_entries(process, pc, set) || !return_address)
        return;
    g_autoptr(GArray) caller = decode_function(process, return_address - 1);

    for (guint i = 0; i < caller->len; i++) {
        const struct instruction *call = get_instruction(caller, i);

        if (is_call(call) && call->address + call->length == return_address) {
            add_block_entries(process, call->address, set);
            if (!set->len)
                add_breakpoint(set, call->address);
        }
    }
}
