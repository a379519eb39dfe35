/*
 * A probe leaves no trace in the program's registers or memory: it saves what it uses in
 * struct probe_data, and evaluates conditions on a stack there. Blocks are emitted in the reverse
 * of their execution order, so that the target of each jump between blocks is known.
 */
#include "replay/probe_code.h"

enum { RAX, RCX, RDX, RBX, RSP, MAX_BLOCK_SIZE = 256 }; /* the processor's register numbers */
#define JUMP "\xe9"
#define JUMP_IF_ZERO "\x0f\x84"
#define JUMP_IF_NOT_ZERO "\x0f\x85"

struct generator {
    struct code *code;
    uint32_t data;
    bool has_conditions;
    uint64_t trap, check_address;
};

#define get_next_address(generator) ((generator)->code->address + (generator)->code->size)
#define emit(generator, bytes) code_append((generator)->code, bytes, sizeof(bytes) - 1)
#define get_field(generator, name) ((generator)->data + (uint32_t)offsetof(struct probe_data, name))

static void emit_word(struct generator *generator, uint32_t word)
{
    code_append(generator->code, &word, sizeof word);
}

/* A 64-bit instruction whose memory operand is the absolute `address`. */
enum {
    SUBTRACT = 0x29,
    STORE = 0x89,
    LOAD = 0x8b,
    COMPARE_BYTE = 0x83,
    STORE_CONSTANT = 0xc7,
    UNARY = 0xff
};
enum { COMPARE_EXTENSION = 7, DECREMENT_EXTENSION = 1 };
static void emit_absolute(struct generator *generator, uint8_t opcode, int operand,
                          uint32_t address)
{
    code_append(generator->code, (uint8_t[]){0x48, opcode, operand << 3 | 4, 0x25}, 4);
    emit_word(generator, address);
}

static void transfer_registers(struct generator *generator, uint8_t opcode)
{
    emit_absolute(generator, opcode, RAX, get_field(generator, rax));
    if (generator->has_conditions) {
        emit_absolute(generator, opcode, RCX, get_field(generator, rcx));
        emit_absolute(generator, opcode, RDX, get_field(generator, rdx));
        emit_absolute(generator, opcode, RSP, get_field(generator, rsp));
    }
}

static void emit_restore(struct generator *generator)
{
    emit_absolute(generator, LOAD, RAX, get_field(generator, flags));
    emit(generator, "\x04\x7f\x9e"); /* add al, 0x7f; sahf */
    transfer_registers(generator, LOAD);
}

/* A subroutine that traps unless the address in rax is readable. */
static void emit_address_check(struct generator *generator)
{
    generator->check_address = get_next_address(generator);
    emit(generator, "\xb9"); /* mov ecx, readable */
    emit_word(generator, get_field(generator, readable));
    uint64_t loop = get_next_address(generator);
    emit(generator, "\x48\x8b\x11\x48\x85\xd2"); /* mov rdx, [rcx]; test rdx, rdx */
    code_append_relative(generator->code, JUMP_IF_ZERO, generator->trap);
    emit(generator, "\x83\xc1\x10\x48\x39\xd0");             /* add ecx, 16; cmp rax, rdx */
    code_append_relative(generator->code, "\x0f\x82", loop); /* jb */
    emit(generator, "\x48\x3b\x41\xf8");                     /* cmp rax, [rcx - 8] */
    code_append_relative(generator->code, "\x0f\x87", loop); /* ja */
    emit(generator, "\xc3");
}

static void emit_push_constant(struct generator *generator, uint64_t value)
{
    bool is_short = value <= INT32_MAX;

    code_append(generator->code, is_short ? "\x68" : "\x48\xb8",
                is_short ? 1 : 2); /* push; movabs rax */
    code_append(generator->code, &value, is_short ? sizeof(int32_t) : sizeof value);
    if (!is_short)
        emit(generator, "\x50");
}

static bool emit_push_register(struct generator *generator, uint64_t number, uint64_t pc)
{
    static const uint8_t encodings[] = {RAX, RBX, RCX, RDX, 6, 7, 5, RSP};
    const uint32_t saved[] = {[RAX] = get_field(generator, rax),
                              [RCX] = get_field(generator, rcx),
                              [RDX] = get_field(generator, rdx),
                              [RSP] = get_field(generator, rsp)};
    uint8_t encoding = number < sizeof encodings ? encodings[number] : number % 8,
            xmm = number - GDB_XMM0;

    if (number == REGISTER_RIP) {
        emit_push_constant(generator, pc);
    } else if (number < sizeof encodings && encoding <= RSP && saved[encoding]) {
        emit(generator, "\xff\x34\x25"); /* push [address] */
        emit_word(generator, saved[encoding]);
    } else if (number < REGISTER_RIP) {
        code_append(generator->code, (uint8_t[]){0x40 | number / 8, 0x50 | encoding}, 2); /* push */
    } else if (number >= GDB_XMM0 && number < GDB_XMM0 + XMM_COUNT) {
        /* movq rax, xmm; push rax */
        code_append(generator->code,
                    (uint8_t[]){0x66, 0x48 | xmm / 8 << 2, 0x0f, 0x7e, 0xc0 | xmm % 8 << 3, 0x50},
                    6);
    } else {
        return false;
    }
    return true;
}

/* These compute rax from rax and, for a binary operator, rcx. */
#define SET(opcode)                                                                                \
    "\x48\x39\xc8\x0f" opcode "\xc0\x0f\xb6\xc0" /* cmp; setcc al; movzx eax, al                   \
                                                  */
#define DIVIDE_SIGNED "\x48\x99\x48\xf7\xf9"     /* cqo; idiv rcx */
#define DIVIDE_UNSIGNED "\x31\xd2\x48\xf7\xf1"   /* xor edx, edx; div rcx */
/* Applies `operation` to xmm0 and xmm1, which hold rax and rcx, with the default MXCSR. */
#define WITH_SSE(operation)                                                                        \
    "\x48\x83\xec\x28"                                   /* sub rsp, 40 */                         \
    "\xf3\x0f\x7f\x44\x24\x08\xf3\x0f\x7f\x4c\x24\x18"   /* save xmm0 and xmm1 */                  \
    "\x0f\xae\x1c\x24"                                   /* stmxcsr [rsp] */                       \
    "\x31\xd2\x66\xba\x80\x1f\x89\x54\x24\x04"           /* mov dword [rsp + 4], 0x1f80 */         \
    "\x0f\xae\x54\x24\x04"                               /* ldmxcsr [rsp + 4] */                   \
    "\x66\x48\x0f\x6e\xc0\x66\x48\x0f\x6e\xc9"           /* movq xmm0, rax; movq xmm1, rcx */      \
        operation "\x66\x48\x0f\x7e\xc0\x0f\xae\x14\x24" /* movq rax, xmm0; ldmxcsr [rsp] */       \
    "\xf3\x0f\x6f\x44\x24\x08\xf3\x0f\x6f\x4c\x24\x18"   /* restore xmm0 and xmm1 */               \
    "\x48\x83\xc4\x28"                                   /* add rsp, 40 */
// NOLINTBEGIN(bugprone-suspicious-missing-comma): the strings are concatenated on purpose
static const char *const operators[AGENT_OPCODE_LIMIT] = {
    [AGENT_ADD] = "\x48\x01\xc8",
    [AGENT_SUB] = "\x48\x29\xc8",
    [AGENT_MUL] = "\x48\x0f\xaf\xc1",
    [AGENT_DIV_SIGNED] = DIVIDE_SIGNED,
    [AGENT_DIV_UNSIGNED] = DIVIDE_UNSIGNED,
    [AGENT_REM_SIGNED] = DIVIDE_SIGNED "\x48\x92", /* xchg rax, rdx */
    [AGENT_REM_UNSIGNED] = DIVIDE_UNSIGNED "\x48\x92",
    [AGENT_LSH] = "\x48\xd3\xe0",
    [AGENT_RSH_SIGNED] = "\x48\xd3\xf8",
    [AGENT_RSH_UNSIGNED] = "\x48\xd3\xe8",
    [AGENT_BIT_AND] = "\x48\x21\xc8",
    [AGENT_BIT_OR] = "\x48\x09\xc8",
    [AGENT_BIT_XOR] = "\x48\x31\xc8",
    [AGENT_EQUAL] = SET("\x94"),
    [AGENT_LESS_SIGNED] = SET("\x9c"),
    [AGENT_LESS_UNSIGNED] = SET("\x92"),
    [AGENT_SWAP] = "\x51",                    /* push rcx */
    [AGENT_DUP] = "\x50",                     /* push rax */
    [AGENT_LOG_NOT] = "\x31\xc9" SET("\x94"), /* xor ecx, ecx */
    [AGENT_BIT_NOT] = "\x48\xf7\xd0",
    [AGENT_DOUBLE_ADD] = WITH_SSE("\xf2\x0f\x58\xc1"),
    [AGENT_DOUBLE_SUB] = WITH_SSE("\xf2\x0f\x5c\xc1"),
    [AGENT_DOUBLE_MUL] = WITH_SSE("\xf2\x0f\x59\xc1"),
    [AGENT_DOUBLE_DIV] = WITH_SSE("\xf2\x0f\x5e\xc1"),
    [AGENT_INTEGER_TO_DOUBLE] = WITH_SSE("\xf2\x48\x0f\x2a\xc0"),
    [AGENT_FLOAT_TO_DOUBLE] = WITH_SSE("\xf3\x0f\x5a\xc0"),
    [AGENT_DOUBLE_TO_FLOAT] = WITH_SSE("\xf2\x0f\x5a\xc0"),
    /* After mov rcx, rax. */
    [AGENT_REF8] = "\x0f\xb6\x01",
    [AGENT_REF16] = "\x0f\xb7\x01",
    [AGENT_REF32] = "\x8b\x01",
    [AGENT_REF64] = "\x48\x8b\x01",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

static void emit_operator(struct generator *generator, struct agent_instruction instruction)
{
    enum agent_opcode opcode = instruction.opcode;
    uint8_t shift = -instruction.operand % 64;

    if (count_agent_inputs(opcode) == 2)
        emit(generator, "\x59"); /* pop rcx */
    emit(generator, "\x58");     /* pop rax */
    if (opcode >= AGENT_DIV_SIGNED && opcode <= AGENT_REM_UNSIGNED) {
        /* The divisors 0 and -1 can fault: lea rdx, [rcx + 1]; cmp rdx, 1; jbe */
        emit(generator, "\x48\x8d\x51\x01\x48\x83\xfa\x01");
        code_append_relative(generator->code, "\x0f\x86", generator->trap);
    } else if (opcode >= AGENT_REF8 && opcode <= AGENT_REF64) {
        code_append_relative(generator->code, "\xe8", generator->check_address);
        emit(generator, "\x48\x89\xc1");
    } else if (opcode == AGENT_EXT || opcode == AGENT_ZERO_EXT) {
        /* shl rax; sar or shr rax */
        code_append(generator->code,
                    (uint8_t[]){0x48, 0xc1, 0xe0, shift, 0x48, 0xc1,
                                opcode == AGENT_EXT ? 0xf8 : 0xe8, shift},
                    8);
    }
    if (operators[opcode])
        code_append(generator->code, operators[opcode], strlen(operators[opcode]));
    if (opcode != AGENT_POP)
        emit(generator, "\x50"); /* push rax */
}

/* Returns the program's entry point, or 0. The first pass only finds the jumps' targets. */
static uint64_t emit_program(struct generator *generator, const GArray *program, uint64_t pc,
                             uint64_t if_true, uint64_t if_false)
{
    struct code *code = generator->code;
    g_autofree uint32_t *offsets = g_new0(uint32_t, program->len);
    uint64_t end = get_next_address(generator);

    emit(generator, "\x58\x48\x85\xc0"); /* pop rax; test rax, rax */
    code_append_relative(code, JUMP_IF_NOT_ZERO, if_true);
    code_append_relative(code, JUMP, if_false);
    uint64_t entry = get_next_address(generator);
    for (int pass = 0; pass < 2; pass++) {
        code->size = entry - code->address;
        emit(generator, "\xbc"); /* mov esp, the end of the stack */
        emit_word(generator, get_field(generator, readable));
        for (guint i = 0; i < program->len; i++) {
            struct agent_instruction next = g_array_index(program, struct agent_instruction, i);

            if (code->size + MAX_BLOCK_SIZE > sizeof code->bytes)
                return 0;
            offsets[i] = code->size;
            if (next.opcode == AGENT_END) {
                code_append_relative(code, JUMP, end);
            } else if (next.opcode == AGENT_GOTO || next.opcode == AGENT_IF_GOTO) {
                code_append_relative(
                    code, next.opcode == AGENT_GOTO ? JUMP : "\x58\x48\x85\xc0" JUMP_IF_NOT_ZERO,
                    code->address + offsets[next.operand]);
            } else if (next.opcode >= AGENT_CONST8 && next.opcode <= AGENT_CONST64) {
                emit_push_constant(generator, next.operand);
            } else if (next.opcode != AGENT_REG) {
                emit_operator(generator, next);
            } else if (!emit_push_register(generator, next.operand, pc)) {
                return 0;
            }
        }
    }
    return entry;
}

/* Returns the entry point of code that goes to `if_true` or `if_false`, or 0. */
static uint64_t emit_conditions(struct generator *generator, GQuark conditions, uint64_t pc,
                                uint64_t if_true, uint64_t if_false)
{
    g_autoptr(GPtrArray) programs = condition_parse(conditions);

    for (guint i = 0; programs && if_false && i < programs->len; i++)
        if_false = emit_program(generator, programs->pdata[i], pc, if_true, if_false);
    return programs ? if_false : if_true;
}

static uint64_t emit_counter(struct generator *generator, int counter, unsigned index,
                             uint64_t next)
{
    uint32_t remaining = get_field(generator, remaining) +
                         (index * PROBE_COUNTER_COUNT + counter) * sizeof(uint64_t);
    uint64_t entry = get_next_address(generator);

    emit_absolute(generator, COMPARE_BYTE, COMPARE_EXTENSION, remaining);
    emit(generator, "\x01");
    code_append_relative(generator->code, JUMP_IF_ZERO, generator->trap);
    if (counter == SEARCH_COUNTER)
        emit_absolute(generator, UNARY, DECREMENT_EXTENSION, remaining);
    emit_absolute(generator, STORE_CONSTANT, 0,
                  counter == SEARCH_COUNTER ? get_field(generator, last_index)
                                            : get_field(generator, pending));
    emit_word(generator, counter == SEARCH_COUNTER ? index : 1);
    code_append_relative(generator->code, JUMP, next);
    return entry;
}

uint64_t generate_probe(struct code *code, const struct instruction *instruction,
                        const struct probe_counter *counters, uint64_t data_address, unsigned index,
                        uint64_t *conditions_address)
{
    struct generator state = {code, data_address,
                              .has_conditions = counters[POSITION_COUNTER].conditions ||
                                                counters[SEARCH_COUNTER].conditions};
    struct generator *generator = &state;

    code->size = JUMP_LENGTH; /* for the jump to the first block */
    generator->trap = get_next_address(generator);
    emit_restore(generator);
    uint64_t trap_end = get_next_address(generator);
    code_append_relative(code, JUMP, instruction->address);
    emit_address_check(generator);

    uint64_t next = get_next_address(generator);
    emit_absolute(generator, LOAD, RAX, get_field(generator, pending));
    emit_absolute(generator, SUBTRACT, RAX,
                  get_field(generator, remaining) + index * PROBE_COUNTER_COUNT * sizeof(uint64_t));
    emit_restore(generator);
    instruction_relocate(instruction, code);
    *conditions_address = get_next_address(generator);
    for (int i = SEARCH_COUNTER; i >= POSITION_COUNTER; i--)
        if (counters[i].limit &&
            !(next = emit_conditions(generator, counters[i].conditions, instruction->address,
                                     emit_counter(generator, i, index, next), next)))
            return 0;

    uint64_t entry = get_next_address(generator);
    transfer_registers(generator, STORE);
    emit(generator, "\x9f\x0f\x90\xc0"); /* lahf; seto al */
    emit_absolute(generator, STORE, RAX, get_field(generator, flags));
    emit_absolute(generator, STORE_CONSTANT, 0, get_field(generator, pending));
    emit_word(generator, 0);
    code_append_relative(code, JUMP, next);
    size_t size = code->size;
    code->size = 0;
    code_append_relative(code, JUMP, entry);
    code->size = size;
    return code->is_out_of_range ? 0 : trap_end;
}
