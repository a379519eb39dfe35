/*
 * The whole fingerprint must match, with two exceptions, in which the memory of a correct replay
 * differs from the recording's. `pack` may have redacted secrets. And on another CPU, libraries may
 * have stored other results of cpuid, which rr cannot intercept on every processor.
 */
#include "rr/preload/comparison.h"

#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "common/redaction_format.h"

enum { MAX_CPUID_BLOCKS = 4 };

#define REGISTER(name) offsetof(struct user_regs_struct, name)

/* In the order of their encodings. */
static const size_t register_offsets[GENERAL_REGISTER_COUNT] = {
    REGISTER(rax), REGISTER(rcx), REGISTER(rdx), REGISTER(rbx), REGISTER(rsp), REGISTER(rbp),
    REGISTER(rsi), REGISTER(rdi), REGISTER(r8),  REGISTER(r9),  REGISTER(r10), REGISTER(r11),
    REGISTER(r12), REGISTER(r13), REGISTER(r14), REGISTER(r15),
};

static bool is_trace_redacted(void)
{
    static enum { UNKNOWN, NO, YES } is_redacted;

    if (is_redacted == UNKNOWN) {
        int fd = open_in_trace(REDACTED_FILE, O_RDONLY);

        is_redacted = fd >= 0 && close(fd) == 0 ? YES : NO;
    }
    return is_redacted == YES;
}

static uint64_t get_register(const struct user_regs_struct *registers, size_t encoding)
{
    uint64_t value;

    memcpy(&value, (const char *)registers + register_offsets[encoding], sizeof value);
    return value;
}

static bool check_condition(struct comparison *comparison, struct condition condition,
                            uint64_t actual)
{
    if (actual != condition.value && comparison->filter)
        filter_add_condition(comparison->filter, condition);
    return actual == condition.value;
}

static bool has_equal_registers(struct comparison *comparison,
                                const struct user_regs_struct *registers)
{
    const struct position *position = comparison->position;
    struct position current;

    for (size_t i = 0; i < GENERAL_REGISTER_COUNT; i++) {
        struct condition condition = {IN_GENERAL_REGISTER, i,
                                      get_register(&position->registers, i)};

        if (!check_condition(comparison, condition, get_register(registers, i)))
            return false;
    }
    position_read_vector_registers(comparison->thread, &current);
    for (size_t i = 0; i < XMM_WORD_COUNT; i++)
        if (!check_condition(comparison, (struct condition){IN_XMM, i, position->xmm[i]},
                             current.xmm[i]))
            return false;
    return current.wide_register_hash == position->wide_register_hash || is_trace_redacted();
}

static bool has_equal_witnesses(struct comparison *comparison)
{
    uint64_t words[PAGE_SIZE / sizeof(uint64_t)], page = 0;

    for (size_t i = 0; i < comparison->position->witness_count; i++) {
        struct witness witness = comparison->position->witnesses[i];

        if (page != (witness.address & PAGE_MASK)) {
            page = witness.address & PAGE_MASK;
            if (!tracee_read(comparison->thread, page, words, sizeof words))
                return false;
        }
        if (!check_condition(comparison,
                             (struct condition){IN_MEMORY, witness.address, witness.value},
                             words[(witness.address - page) / sizeof *words]))
            return false;
    }
    return true;
}

static bool has_equal_blocks(struct comparison *comparison)
{
    struct position *position = comparison->position;
    struct memory_block *blocks = position_get_blocks(position);
    bool is_same_cpu = position->cpu_identity && position->cpu_identity == get_cpu_identity();
    int tolerated_count = is_same_cpu ? 0 : MAX_CPUID_BLOCKS;

    for (size_t i = 0; i < position->block_count; i++) {
        struct memory_block block = blocks[i];
        bool is_redacted = false;

        if (position_hash_block(comparison->thread, position, &block,
                                is_trace_redacted() ? &is_redacted : NULL) == block.hash ||
            is_redacted || (!block.is_hot && tolerated_count-- > 0))
            continue;
        comparison->differing_block = block.address;
        /* It will probably differ next time, too. */
        blocks[i] = blocks[0];
        blocks[0] = block;
        return false;
    }
    return true;
}

bool position_matches(struct comparison *comparison, const struct user_regs_struct *registers)
{
    return has_equal_registers(comparison, registers) && has_equal_witnesses(comparison) &&
           has_equal_blocks(comparison);
}
