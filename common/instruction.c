/* An x86-64 length decoder, and the relocation of a single instruction. */
#include "common/instruction.h"

#include <string.h>

/*
 * A character for each opcode, 16 to a row:
 *   .  no operand bytes        m  ModRM                  b  imm8            B  ModRM and imm8
 *   z  imm16 or imm32          Z  ModRM and z            w  imm16           v  z, or imm64
 *   a  64-bit address          c  conditional rel8       C  conditional rel32
 *   j  jmp rel8                J  jmp rel32              K  call rel32      r  string
 *   s  system                  x  unsupported, or a prefix or escape that is handled earlier
 */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "xxxxxxxxxxxxxxxx"
                                     "................"
                                     "xxxmxxxxzZbBssss"
                                     "cccccccccccccccc"
                                     "BZxBmmmmmmmmmmmm"
                                     "..........x.ss.."
                                     "aaaarrrrbzrrrrrr"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.xxBZx.ssssss"
                                     "mmmmxxx.mmmmmmmm"
                                     "xxxxssssKJxjssss"
                                     "xsxxs.mm..ss..mm";
static const char two_byte_forms[] = "ssmmxsssssxsxmxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "ssssxxxxmmmmmmmm"
                                     "ssssssxsxxxxxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.xxxxmmmm"
                                     "CCCCCCCCCCCCCCCC"
                                     "mmmmmmmmmmmmmmmm"
                                     "..smBmxx..smBmmm"
                                     "mmmmmmmmmsBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmms";

enum { MAP_ONE_BYTE, MAP_0F, MAP_0F38, MAP_0F3A };

struct prefixes {
    bool is_16_bit, is_64_bit, has_short_address, is_repeated;
    bool extends_base; /* REX.B */
    unsigned map;
};

/* Returns the opcode's offset. */
static size_t decode_prefixes(const uint8_t *bytes, struct prefixes *prefixes)
{
    static const uint8_t legacy[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
                                     0x66, 0x67, 0xf0, 0xf2, 0xf3};
    size_t offset = 0;

    for (; (bytes[offset] & 0xf0) == 0x40 || memchr(legacy, bytes[offset], sizeof legacy);
         offset++) {
        prefixes->is_16_bit |= bytes[offset] == 0x66;
        prefixes->has_short_address |= bytes[offset] == 0x67;
        prefixes->is_repeated |= (bytes[offset] & 0xfe) == 0xf2;
        /* A REX prefix counts only if it is the last. */
        prefixes->is_64_bit = (bytes[offset] & 0xf8) == 0x48;
        prefixes->extends_base = (bytes[offset] & 0xf1) == 0x41;
    }
    switch (bytes[offset]) {
    case 0x0f:
        prefixes->map = bytes[offset + 1] == 0x38   ? MAP_0F38
                        : bytes[offset + 1] == 0x3a ? MAP_0F3A
                                                    : MAP_0F;
        return offset + (prefixes->map == MAP_0F ? 1 : 2);
    case 0xc5: /* two-byte VEX */
        prefixes->map = MAP_0F;
        return offset + 2;
    case 0xc4: /* three-byte VEX */
        prefixes->map = bytes[offset + 1] & 0x1f;
        return offset + 3;
    case 0x62: /* EVEX */
        prefixes->map = bytes[offset + 1] & 0x07;
        return offset + 4;
    default:
        return offset;
    }
}

static int get_form(const uint8_t *opcode, unsigned map)
{
    unsigned extension = opcode[1] >> 3 & 7;

    if (map != MAP_ONE_BYTE)
        return map == MAP_0F     ? two_byte_forms[*opcode]
               : map == MAP_0F38 ? 'm'
               : map == MAP_0F3A ? 'B'
                                 : 'x';
    if ((*opcode & 0xfe) == 0xf6 && extension < 2) /* test */
        return *opcode == 0xf6 ? 'B' : 'Z';
    /* XOP, xbegin, and far branches. */
    if (((*opcode == 0x8f || *opcode == 0xc7) && extension != 0) ||
        (*opcode == 0xff && (extension == 3 || extension == 5)))
        return 'x';
    return one_byte_forms[*opcode];
}

/* The size of the ModRM byte, and of the SIB byte and displacement that it implies. */
static size_t get_modrm_size(const uint8_t *modrm)
{
    unsigned mode = *modrm >> 6;
    bool has_sib = mode != 3 && (*modrm & 7) == 4;

    if (mode == 2 || (mode == 0 && (modrm[has_sib] & 7) == 5))
        return 1 + has_sib + 4;
    return 1 + has_sib + (mode == 1);
}

static size_t get_immediate_size(int form, const struct prefixes *prefixes)
{
    if (strchr("bBcj", form))
        return 1;
    if (form == 'a' || (form == 'v' && prefixes->is_64_bit))
        return 8;
    if (strchr("zZv", form))
        return prefixes->is_16_bit && !prefixes->is_64_bit ? 2 : 4;
    return strchr("CJK", form) ? 4 : form == 'w' ? 2 : 0;
}

static enum instruction_kind classify(const uint8_t *opcode, int form,
                                      const struct prefixes *prefixes)
{
    if (form == 's')
        return INSTRUCTION_SYSTEM;
    if (form == 'x' || (form == 'a' && prefixes->has_short_address))
        return INSTRUCTION_UNSUPPORTED;
    if (form == 'r' && prefixes->is_repeated)
        return INSTRUCTION_REPEATED;
    if (form == 'c' || form == 'C')
        return INSTRUCTION_CONDITIONAL_JUMP;
    if (form == 'j' || form == 'J')
        return INSTRUCTION_JUMP;
    if (form == 'K')
        return INSTRUCTION_CALL;
    if (prefixes->map != MAP_ONE_BYTE || *opcode != 0xff || (opcode[1] >> 3 & 7) != 2)
        return INSTRUCTION_PLAIN;
    /* The relocated call pushes before it reads its operand, which therefore must not use rsp. */
    bool uses_rsp = (opcode[1] & 7) == 4 && !prefixes->extends_base &&
                    (opcode[1] >> 6 == 3 || (opcode[2] & 7) == 4);
    return uses_rsp ? INSTRUCTION_UNSUPPORTED : INSTRUCTION_INDIRECT_CALL;
}

static int64_t read_displacement(const uint8_t *bytes, size_t size)
{
    int32_t displacement;

    memcpy(&displacement, bytes, sizeof displacement);
    return size == 1 ? (int8_t)displacement : displacement;
}

void instruction_decode(struct instruction *instruction)
{
    uint8_t bytes[3 * MAX_INSTRUCTION_LENGTH] = {0}; /* an overlong encoding reads zeros */
    struct prefixes prefixes = {0};

    memcpy(bytes, instruction->bytes, sizeof instruction->bytes);
    const uint8_t *opcode = bytes + decode_prefixes(bytes, &prefixes), *operands = opcode + 1;
    int form = get_form(opcode, prefixes.map);
    bool has_modrm = strchr("mBZ", form);
    size_t immediate_size = get_immediate_size(form, &prefixes);

    instruction->opcode = *opcode;
    instruction->modrm_offset = operands - bytes;
    instruction->length =
        instruction->modrm_offset + (has_modrm ? get_modrm_size(operands) : 0) + immediate_size;
    instruction->is_rip_relative = has_modrm && (*operands & 0xc7) == 0x05;
    instruction->kind = instruction->length > MAX_INSTRUCTION_LENGTH
                            ? INSTRUCTION_UNSUPPORTED
                            : classify(opcode, form, &prefixes);
    instruction->target = instruction->address + instruction->length +
                          (has_modrm ? read_displacement(operands + 1, 4)
                                     : read_displacement(operands, immediate_size));
}

void code_append(struct code *code, const void *bytes, size_t size)
{
    memcpy(code->bytes + code->size, bytes, size);
    code->size += size;
}

/* Stores at `offset` the displacement from the end of the code to `target`. */
static void set_displacement(struct code *code, size_t offset, uint64_t target)
{
    int64_t distance = (int64_t)(target - (code->address + code->size));
    int32_t displacement = (int32_t)distance;

    code->is_out_of_range |= displacement != distance;
    memcpy(code->bytes + offset, &displacement, sizeof displacement);
}

void code_append_relative(struct code *code, const char *opcode, uint64_t target)
{
    code_append(code, opcode, strlen(opcode));
    code->size += sizeof(int32_t);
    set_displacement(code, code->size - sizeof(int32_t), target);
}

/* Returns the copy's ModRM byte. */
static uint8_t *append_copy(const struct instruction *instruction, struct code *code)
{
    size_t modrm_offset = code->size + instruction->modrm_offset;

    code_append(code, instruction->bytes, instruction->length);
    if (instruction->is_rip_relative)
        set_displacement(code, modrm_offset + 1, instruction->target);
    return code->bytes + modrm_offset;
}

static void relocate_call(const struct instruction *instruction, struct code *code)
{
    enum { PUSH_LENGTH = 6, CALL_TO_JUMP = (0x2 ^ 0x4) << 3 };
    bool is_direct = instruction->kind == INSTRUCTION_CALL;
    uint64_t return_address = instruction->address + instruction->length;
    size_t jump_length = is_direct ? JUMP_LENGTH : instruction->length;

    code_append_relative(code, "\xff\x35", code->address + code->size + PUSH_LENGTH + jump_length);
    if (is_direct)
        code_append_relative(code, "\xe9", instruction->target);
    else
        *append_copy(instruction, code) ^= CALL_TO_JUMP;
    code_append(code, &return_address, sizeof return_address);
}

void instruction_relocate(const struct instruction *instruction, struct code *code)
{
    uint64_t next_address = instruction->address + instruction->length;

    switch (instruction->kind) {
    case INSTRUCTION_CALL:
    case INSTRUCTION_INDIRECT_CALL:
        relocate_call(instruction, code);
        return;
    case INSTRUCTION_JUMP:
        next_address = instruction->target;
        break;
    case INSTRUCTION_CONDITIONAL_JUMP:
        code_append_relative(code, (char[]){0x0f, (char)(0x80 | (instruction->opcode & 0x0f)), 0},
                             instruction->target);
        break;
    default:
        append_copy(instruction, code);
    }
    code_append_relative(code, "\xe9", next_address);
}
