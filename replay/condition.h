/* Breakpoint conditions: gdb's agent expressions, which are bytecode for a stack machine. */
#pragma once

#include "replay/address_space.h"

/* See "Bytecode Descriptions" in gdb's manual. */
enum agent_opcode {
    AGENT_ADD = 0x02,
    AGENT_SUB,
    AGENT_MUL,
    AGENT_DIV_SIGNED,
    AGENT_DIV_UNSIGNED,
    AGENT_REM_SIGNED,
    AGENT_REM_UNSIGNED,
    AGENT_LSH,
    AGENT_RSH_SIGNED,
    AGENT_RSH_UNSIGNED,
    AGENT_LOG_NOT = 0x0e,
    AGENT_BIT_AND,
    AGENT_BIT_OR,
    AGENT_BIT_XOR,
    AGENT_BIT_NOT,
    AGENT_EQUAL,
    AGENT_LESS_SIGNED,
    AGENT_LESS_UNSIGNED,
    AGENT_EXT,
    AGENT_REF8,
    AGENT_REF16,
    AGENT_REF32,
    AGENT_REF64,
    AGENT_IF_GOTO = 0x20,
    AGENT_GOTO,
    AGENT_CONST8,
    AGENT_CONST16,
    AGENT_CONST32,
    AGENT_CONST64,
    AGENT_REG,
    AGENT_END,
    AGENT_DUP,
    AGENT_POP,
    AGENT_ZERO_EXT,
    AGENT_SWAP,
    /* rrmpi's own, on the bits of doubles. rr stops at a condition that has one. */
    AGENT_DOUBLE_ADD = 0x70,
    AGENT_DOUBLE_SUB,
    AGENT_DOUBLE_MUL,
    AGENT_DOUBLE_DIV,
    AGENT_INTEGER_TO_DOUBLE,
    AGENT_FLOAT_TO_DOUBLE,
    AGENT_DOUBLE_TO_FLOAT, /* the result's high 32 bits are undefined */
    AGENT_OPCODE_LIMIT
};

/* gdb's register numbers: rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, r8 to r15, rip. */
enum { GDB_XMM0 = 40, XMM_COUNT = 16 };

struct agent_instruction {
    enum agent_opcode opcode;
    uint64_t operand; /* for a jump, the index of an instruction */
};

int count_agent_inputs(enum agent_opcode opcode);

/*
 * Returns an array of struct agent_instruction for each alternative in `conditions`, or NULL if one
 * is malformed, jumps backwards or has another opcode. Such conditions count as true.
 */
GPtrArray *condition_parse(GQuark conditions);

/* For the selected thread. As in rr, an evaluation that fails counts as true. */
bool condition_evaluate(struct replay_process *process, GQuark conditions);

/* These build a condition from hexadecimal bytecode. It holds if `code` leaves a non-zero value. */
#define condition_append(code, opcode) g_string_append_printf(code, "%02x", opcode)
#define condition_append_constant(code, value)                                                     \
    g_string_append_printf(code, "%02x%016lx", AGENT_CONST64, (uint64_t)(value))
#define condition_append_register(code, number)                                                    \
    g_string_append_printf(code, "%02x%04x", AGENT_REG, number)
GQuark condition_finish(const GString *code);

/* A condition that holds where the registers have the values that they have now. */
GQuark condition_match_registers(struct replay_process *process);
/* Adds an array of struct memory_word to the result of condition_match_registers. */
GQuark condition_match_words(GQuark conditions, const GArray *words);
