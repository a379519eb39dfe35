/* Decodes a replay's instructions with Zydis, and reads the values of their operands. */
#pragma once

#include <Zydis/Zydis.h>

#include "replay/process.h"
#include "replay/value.h"

struct machine_instruction {
    uint64_t address;
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    uint64_t registers[REGISTER_COUNT]; /* of the stopped thread, when it was read */
    struct replay_process *process;
};

bool read_machine_instruction(struct replay_process *process, uint64_t address,
                              struct machine_instruction *instruction);
#define read_current_instruction(process, instruction)                                             \
    read_machine_instruction(process, replay_read_pc(process), instruction)
/* The mnemonic without the "v" of a VEX or EVEX encoding. */
const char *get_base_mnemonic(const struct machine_instruction *instruction);
/* The size is 0 for an immediate, an address that is not accessed, or another kind of register. */
struct value_location locate_operand(const struct machine_instruction *instruction,
                                     const ZydisDecodedOperand *operand);
/* Fails for the AVX-512 registers, which rr does not expose. */
bool read_value(struct replay_process *process, struct value_location location,
                struct value *value);

enum control_transfer {
    TRANSFER_NONE,
    TRANSFER_BRANCH,
    TRANSFER_JUMP,
    TRANSFER_CALL,
    TRANSFER_RETURN,
};

struct instruction_summary {
    uint64_t address, end;
    uint64_t target;            /* of a direct jump or call; otherwise 0 */
    uint64_t written_registers; /* a bit for each value_location.register_index */
    enum control_transfer transfer;
    ZydisMnemonic mnemonic;
};

struct instruction_summary summarize_instruction(const struct machine_instruction *instruction);
/* An array of struct instruction_summary for the function that contains `address`; may be empty. */
GArray *summarize_function(struct replay_process *process, uint64_t address);
#define get_summary(function, index) (&g_array_index(function, struct instruction_summary, index))
/* The index of the instruction that contains `address`, or function->len. */
guint find_instruction_index(const GArray *function, uint64_t address);
/* The address of the instruction that ends at `end`, or 0. */
uint64_t find_preceding_instruction(struct replay_process *process, uint64_t end);
