/* Places and generates filters. Their code changes neither the flags nor the stack. */
#include "rr/preload/filter.h"

#include <string.h>
#include <sys/param.h>

enum {
    RAX = 0,
    RCX = 1,
    MIN_ADDRESS = 1 << 20,
    MAX_DISTANCE = 1 << 30,
    PADDING_PREFIX = 0x48, /* REX.W, which a jump ignores */
    SAVE_LENGTH = 14,      /* of the two instructions that save rax and rcx */
};

/* In the mapping's last page: a store near the code would flush the processor's pipeline. */
enum { SAVED_RAX = 2 * PAGE_SIZE, SAVED_RCX = SAVED_RAX + 8, SAVED_XMM = SAVED_RCX + 8 };

void filter_add_condition(struct filter *filter, struct condition condition)
{
    filter->condition_count = MIN(filter->condition_count + 1, MAX_CONDITIONS);
    memmove(filter->conditions + 1, filter->conditions,
            (filter->condition_count - 1) * sizeof condition);
    filter->conditions[0] = condition;
}

/* Appends code that leaves the compared value in a register, and returns that register. */
static unsigned append_load(struct filter *filter, const struct condition *condition)
{
    uint64_t index = condition->index, address = index;

    if (condition->location == IN_GENERAL_REGISTER) {
        if (index != RAX && index != RCX)
            return index;
        address = filter->mapping + (index == RAX ? SAVED_RAX : SAVED_RCX);
    } else if (condition->location == IN_XMM) {
        unsigned xmm = index / 2;
        char movups[] = {(char)(0x40 | (xmm >> 3) << 2), 0x0f, 0x11, (char)((xmm & 7) << 3 | 5), 0};

        code_append_relative(&filter->code, movups, filter->mapping + SAVED_XMM);
        address = filter->mapping + SAVED_XMM + index % 2 * sizeof(uint64_t);
    }
    code_append(&filter->code, "\x48\xa1", 2); /* movabs rax, [address] */
    code_append(&filter->code, &address, sizeof address);
    return RAX;
}

/* Appends code that jumps to `mismatch_address` unless the condition holds. */
static void append_test(struct filter *filter, const struct condition *condition,
                        uint64_t mismatch_address)
{
    unsigned source = append_load(filter, condition);
    uint8_t add[] = {0x48 | source >> 3, 0x8d, 0x4c, RCX << 3 | (source & 7), 0};

    code_append(&filter->code, "\x48\xb9", 2); /* movabs rcx, -value */
    code_append(&filter->code, &(uint64_t){-condition->value}, sizeof condition->value);
    code_append(&filter->code, add, sizeof add); /* lea rcx, [source + rcx] */
    code_append_relative(&filter->code, "\xe3\x05\xe9", mismatch_address); /* jrcxz +5; jmp */
}

static void append_restore(struct filter *filter)
{
    code_append_relative(&filter->code, "\x48\x8b\x05", filter->mapping + SAVED_RAX);
    code_append_relative(&filter->code, "\x48\x8b\x0d", filter->mapping + SAVED_RCX);
}

void filter_generate(struct filter *filter)
{
    struct code *code = &filter->code;

    /* The first pass computes trap_end, which is where a mismatch jumps. */
    for (int pass = 0; pass < 2; pass++) {
        code->size = 0;
        code->is_out_of_range = false;
        code_append_relative(code, "\x48\x89\x05", filter->mapping + SAVED_RAX);
        code_append_relative(code, "\x48\x89\x0d", filter->mapping + SAVED_RCX);
        for (size_t i = 0; i < filter->condition_count; i++)
            append_test(filter, &filter->conditions[i], filter->trap_end);
        code_append(code, &(uint8_t){OPCODE_INT3}, 1);
        filter->trap_end = code->address + code->size;
    }
    append_restore(filter);
    filter->relocated_address = code->address + code->size;
    instruction_relocate(&filter->instruction, code);
}

/* Returns an address from `first` to `last` whose page starts a free filter mapping, or 0. */
static uint64_t find_free_address(const struct address_space *space, int64_t first, int64_t last)
{
    int64_t address = MAX(first, MIN_ADDRESS);

    for (size_t i = 0; i < space->count && address <= last; i++) {
        const struct mapping *mapping = &space->mappings[i];

        if ((int64_t)mapping->start < 0) /* the kernel's */
            break;
        if ((address & PAGE_MASK) + FILTER_MAPPING_SIZE <= mapping->start)
            return address;
        address = MAX(address, (int64_t)mapping->end);
    }
    return 0;
}

/*
 * A jump is longer than many instructions, and the next instruction may be a branch target. So the
 * bytes beyond the instruction stay as they are, and serve as the displacement's high bytes. Each
 * prefix before the jump selects other bytes, and so another range of addresses.
 */
static uint64_t find_jump_target(const struct instruction *instruction, size_t prefix_count,
                                 const struct address_space *space)
{
    int64_t origin = (int64_t)(instruction->address + prefix_count + JUMP_LENGTH);
    size_t free_byte_count = instruction->length - prefix_count - 1;
    int32_t displacement;

    if (free_byte_count >= sizeof displacement)
        return find_free_address(space, origin - MAX_DISTANCE, origin + MAX_DISTANCE);
    memcpy(&displacement, instruction->bytes + prefix_count + 1, sizeof displacement);
    int32_t free_bits = (1 << 8 * free_byte_count) - 1;
    return find_free_address(space, origin + (displacement & ~free_bits),
                             origin + (displacement | free_bits));
}

bool filter_place(struct filter *filter, const struct address_space *space)
{
    const struct instruction *instruction = &filter->instruction;

    if (instruction->kind < INSTRUCTION_PLAIN)
        return false;
    for (size_t prefix_count = 0;
         prefix_count < instruction->length && prefix_count + JUMP_LENGTH <= MAX_INSTRUCTION_LENGTH;
         prefix_count++) {
        filter->code.address = find_jump_target(instruction, prefix_count, space);
        if (!filter->code.address)
            continue;
        filter->mapping = filter->code.address & PAGE_MASK;
        filter->jump = (struct code){instruction->address, .size = prefix_count};
        memset(filter->jump.bytes, PADDING_PREFIX, prefix_count);
        code_append_relative(&filter->jump, "\xe9", filter->code.address);
        filter->jump.size = MIN(filter->jump.size, instruction->length);
        filter_generate(filter);
        if (!filter->code.is_out_of_range)
            return true;
    }
    return false;
}

void filter_leave(const struct filter *filter, pid_t thread, struct user_regs_struct *registers)
{
    uint64_t offset = registers->rip - filter->code.address;

    if (registers->rip <= filter->relocated_address) {
        if (offset >= SAVE_LENGTH) {
            tracee_read(thread, filter->mapping + SAVED_RAX, &registers->rax, sizeof(uint64_t));
            tracee_read(thread, filter->mapping + SAVED_RCX, &registers->rcx, sizeof(uint64_t));
        }
        registers->rip = filter->instruction.address;
    } else if (filter->code.bytes[offset] == OPCODE_JUMP) {
        registers->rip = tracee_read_instruction(thread, registers->rip).target;
    } else { /* an indirect call has pushed its return address */
        registers->rsp += sizeof(uint64_t);
        registers->rip = filter->instruction.address;
    }
}
