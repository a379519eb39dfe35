/* Decodes one x86-64 instruction as far as is needed to run it at another address. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MAX_INSTRUCTION_LENGTH = 15, JUMP_LENGTH = 5, OPCODE_JUMP = 0xe9, OPCODE_INT3 = 0xcc };

enum instruction_kind {
    INSTRUCTION_UNSUPPORTED, /* cannot be relocated, and its length is unknown */
    INSTRUCTION_SYSTEM,      /* enters the kernel, is emulated by rr, or exposes the trap flag */
    INSTRUCTION_REPEATED,    /* a string instruction with a rep prefix */
    /* These can be relocated. */
    INSTRUCTION_PLAIN, /* includes returns and indirect jumps */
    INSTRUCTION_JUMP,
    INSTRUCTION_CONDITIONAL_JUMP,
    INSTRUCTION_CALL,
    INSTRUCTION_INDIRECT_CALL,
};

struct instruction {
    enum instruction_kind kind;
    uint64_t address;
    uint8_t bytes[MAX_INSTRUCTION_LENGTH]; /* beyond `length`, those of the next instructions */
    uint8_t length, opcode, modrm_offset;
    bool is_rip_relative; /* a 32-bit displacement follows the ModRM byte */
    uint64_t target;      /* of a direct branch, or the address of a rip-relative operand */
};

/* Machine code that will run at `address`. */
struct code {
    uint64_t address;
    uint8_t bytes[4096];
    size_t size;
    bool is_out_of_range; /* a displacement did not fit in 32 bits */
};

/* Fills in the other fields from `address` and `bytes`. */
void instruction_decode(struct instruction *instruction);

/*
 * Appends code that has the instruction's effect, and continues where it would. Any instruction in
 * that code but the first is a direct jump, except for the indirect jump of an indirect call.
 */
void instruction_relocate(const struct instruction *instruction, struct code *code);

void code_append(struct code *code, const void *bytes, size_t size);

/* Appends the bytes of `opcode`, which has no zero byte, and a 32-bit displacement to `target`. */
void code_append_relative(struct code *code, const char *opcode, uint64_t target);
