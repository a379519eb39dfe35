/* Parses, interprets and generates agent expressions. probe_code.c compiles them. */
#include "replay/condition.h"

enum { MAX_STACK_DEPTH = 64 };

static const struct {
    bool is_known;
    uint8_t operand_size, input_count;
} opcodes[AGENT_OPCODE_LIMIT] = {
    [AGENT_ADD... AGENT_RSH_UNSIGNED] = {true, 0, 2},
    [AGENT_LOG_NOT] = {true, 0, 1},
    [AGENT_BIT_AND... AGENT_BIT_XOR] = {true, 0, 2},
    [AGENT_BIT_NOT] = {true, 0, 1},
    [AGENT_EQUAL... AGENT_LESS_UNSIGNED] = {true, 0, 2},
    [AGENT_EXT] = {true, 1, 1},
    [AGENT_REF8... AGENT_REF64] = {true, 0, 1},
    [AGENT_IF_GOTO] = {true, 2, 1},
    [AGENT_GOTO] = {true, 2, 0},
    [AGENT_CONST8] = {true, 1, 0},
    [AGENT_CONST16] = {true, 2, 0},
    [AGENT_CONST32] = {true, 4, 0},
    [AGENT_CONST64] = {true, 8, 0},
    [AGENT_REG] = {true, 2, 0},
    [AGENT_END... AGENT_POP] = {true, 0, 1},
    [AGENT_ZERO_EXT] = {true, 1, 1},
    [AGENT_SWAP] = {true, 0, 2},
    [AGENT_DOUBLE_ADD... AGENT_DOUBLE_DIV] = {true, 0, 2},
    [AGENT_INTEGER_TO_DOUBLE... AGENT_DOUBLE_TO_FLOAT] = {true, 0, 1},
};

int count_agent_inputs(enum agent_opcode opcode)
{
    return opcodes[opcode].input_count;
}

static bool parse_bytecode(const GString *bytes, GArray *program)
{
    g_autofree guint *indices = g_new0(guint, bytes->len);

    for (size_t offset = 0; offset < bytes->len;) {
        struct agent_instruction instruction = {(uint8_t)bytes->str[offset], 0};

        indices[offset++] = program->len;
        if (instruction.opcode >= AGENT_OPCODE_LIMIT || !opcodes[instruction.opcode].is_known ||
            offset + opcodes[instruction.opcode].operand_size > bytes->len)
            return false;
        for (int i = 0; i < opcodes[instruction.opcode].operand_size; i++)
            instruction.operand = instruction.operand << 8 | (uint8_t)bytes->str[offset++];
        g_array_append_val(program, instruction);
    }
    for (guint i = 0; i < program->len; i++) {
        struct agent_instruction *jump = &g_array_index(program, struct agent_instruction, i);

        if (jump->opcode != AGENT_IF_GOTO && jump->opcode != AGENT_GOTO)
            continue;
        if (jump->operand >= bytes->len || indices[jump->operand] <= i)
            return false;
        jump->operand = indices[jump->operand];
    }
    return program->len &&
           g_array_index(program, struct agent_instruction, program->len - 1).opcode == AGENT_END;
}

/* Each alternative is "X", its length, "," and its bytes. */
GPtrArray *condition_parse(GQuark conditions)
{
    g_autoptr(GPtrArray) programs = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);

    for (const char *text = g_quark_to_string(conditions); text && (text = strchr(text, ','));) {
        g_autoptr(GString) bytes = hex_decode(++text);
        GArray *program = g_array_new(false, false, sizeof(struct agent_instruction));

        g_ptr_array_add(programs, program);
        if (!parse_bytecode(bytes, program))
            return NULL;
    }
    return programs->len ? g_steal_pointer(&programs) : NULL;
}

static uint64_t apply_operator(enum agent_opcode opcode, uint64_t left, uint64_t right)
{
    switch (opcode) {
    case AGENT_ADD:
        return left + right;
    case AGENT_SUB:
        return left - right;
    case AGENT_MUL:
        return left * right;
    case AGENT_DIV_SIGNED:
        return right == UINT64_MAX ? -left : (uint64_t)((int64_t)left / (int64_t)right);
    case AGENT_DIV_UNSIGNED:
        return left / right;
    case AGENT_REM_SIGNED:
        return right == UINT64_MAX ? 0 : (int64_t)left % (int64_t)right;
    case AGENT_REM_UNSIGNED:
        return left % right;
    case AGENT_LSH:
        return left << right % 64;
    case AGENT_RSH_SIGNED:
        return (int64_t)left >> right % 64;
    case AGENT_RSH_UNSIGNED:
        return left >> right % 64;
    case AGENT_BIT_AND:
        return left & right;
    case AGENT_BIT_OR:
        return left | right;
    case AGENT_BIT_XOR:
        return left ^ right;
    case AGENT_EQUAL:
        return left == right;
    case AGENT_LESS_SIGNED:
        return (int64_t)left < (int64_t)right;
    default:
        return left < right;
    }
}

union operand {
    uint64_t bits;
    double as_double;
    float as_float;
};

static union operand apply_float_operator(enum agent_opcode opcode, union operand left,
                                          union operand right)
{
    switch (opcode) {
    case AGENT_DOUBLE_ADD:
        return (union operand){.as_double = left.as_double + right.as_double};
    case AGENT_DOUBLE_SUB:
        return (union operand){.as_double = left.as_double - right.as_double};
    case AGENT_DOUBLE_MUL:
        return (union operand){.as_double = left.as_double * right.as_double};
    case AGENT_DOUBLE_DIV:
        return (union operand){.as_double = left.as_double / right.as_double};
    case AGENT_INTEGER_TO_DOUBLE:
        return (union operand){.as_double = (double)(int64_t)right.bits};
    case AGENT_FLOAT_TO_DOUBLE:
        return (union operand){.as_double = right.as_float};
    default:
        return (union operand){.as_float = (float)right.as_double};
    }
}

static bool run_program(struct replay_process *process, const GArray *program)
{
    uint64_t stack[MAX_STACK_DEPTH] = {0};
    int depth = 0;

    for (guint index = 0;;) {
        struct agent_instruction next = g_array_index(program, struct agent_instruction, index++);
        int input_count = count_agent_inputs(next.opcode);
        unsigned shift = -next.operand % 64;

        if (depth < input_count || depth + 1 >= MAX_STACK_DEPTH)
            return true;
        uint64_t right = input_count ? stack[--depth] : 0,
                 left = input_count > 1 ? stack[--depth] : 0;
        uint64_t result = 0;

        switch (next.opcode) {
        case AGENT_END:
            return right;
        case AGENT_GOTO:
        case AGENT_IF_GOTO:
            index = right || next.opcode == AGENT_GOTO ? next.operand : index;
            continue;
        case AGENT_POP:
            continue;
        case AGENT_DUP:
        case AGENT_SWAP:
            stack[depth++] = right;
            result = next.opcode == AGENT_DUP ? right : left;
            break;
        case AGENT_LOG_NOT:
        case AGENT_BIT_NOT:
            result = next.opcode == AGENT_LOG_NOT ? !right : ~right;
            break;
        case AGENT_EXT:
        case AGENT_ZERO_EXT:
            result =
                apply_operator(next.opcode == AGENT_EXT ? AGENT_RSH_SIGNED : AGENT_RSH_UNSIGNED,
                               right << shift, shift);
            break;
        case AGENT_REF8 ... AGENT_REF64:
            if (!replay_read_memory(process, right, &result, 1U << (next.opcode - AGENT_REF8)))
                return true;
            break;
        case AGENT_CONST8 ... AGENT_CONST64:
            result = next.operand;
            break;
        case AGENT_DOUBLE_ADD ... AGENT_DOUBLE_TO_FLOAT:
            result =
                apply_float_operator(next.opcode, (union operand){left}, (union operand){right})
                    .bits;
            break;
        case AGENT_REG:
            result = replay_read_register(process, next.operand);
            break;
        default:
            if (!right && next.opcode >= AGENT_DIV_SIGNED && next.opcode <= AGENT_REM_UNSIGNED)
                return true;
            result = apply_operator(next.opcode, left, right);
        }
        stack[depth++] = result;
    }
}

bool condition_evaluate(struct replay_process *process, GQuark conditions)
{
    g_autoptr(GPtrArray) programs = condition_parse(conditions);

    for (guint i = 0; programs && i < programs->len; i++)
        if (run_program(process, programs->pdata[i]))
            return true;
    return !programs;
}

/* The generated program is "load; const; equal; if_goto next; const 0; end" for each value. */
static void append_comparison(GString *hex, const char *load, uint64_t value)
{
    enum { TAIL_SIZE = 5 }; /* the jump's operand, and the two instructions that it skips */

    g_string_append_printf(hex, "%s%02x%016lx%02x%02x", load, AGENT_CONST64, value, AGENT_EQUAL,
                           AGENT_IF_GOTO);
    g_string_append_printf(hex, "%04zx%02x00%02x", hex->len / 2 + TAIL_SIZE, AGENT_CONST8,
                           AGENT_END);
}

GQuark condition_finish(const GString *code)
{
    g_autofree char *text =
        g_strdup_printf(";X%zx,%s%02x", code->len / 2 + 1, code->str, AGENT_END);

    return g_quark_from_string(text);
}

#define TRUE_BYTECODE "220127" /* const8 1; end */

static GQuark finish_program(GString *hex)
{
    g_string_append_printf(hex, "%02x01", AGENT_CONST8);
    return condition_finish(hex);
}

GQuark condition_match_registers(struct replay_process *process)
{
    g_autoptr(GString) hex = g_string_new(NULL);

    for (unsigned i = 0; i < REGISTER_RIP + XMM_COUNT; i++) {
        unsigned number = i < REGISTER_RIP ? i : i - REGISTER_RIP + GDB_XMM0;
        g_autofree char *load = g_strdup_printf("%02x%04x", AGENT_REG, number);

        append_comparison(hex, load, replay_read_register(process, number));
    }
    return finish_program(hex);
}

GQuark condition_match_words(GQuark conditions, const GArray *words)
{
    g_autoptr(GString) hex = g_string_new(strchr(g_quark_to_string(conditions), ',') + 1);

    g_string_truncate(hex, hex->len - strlen(TRUE_BYTECODE));
    for (guint i = 0; i < words->len; i++) {
        struct memory_word word = g_array_index(words, struct memory_word, i);
        g_autofree char *load =
            g_strdup_printf("%02x%016lx%02x", AGENT_CONST64, word.address, AGENT_REF64);

        append_comparison(hex, load, word.value);
    }
    return finish_program(hex);
}
