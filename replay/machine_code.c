/* Maps Zydis's operands to locations, and its registers to those of the remote protocol. */
#include "replay/machine_code.h"

#include "analysis/containers.h"
#include "replay/address_space.h"
#include "replay/condition.h"
#include "replay/control_flow.h"

enum { GDB_FS_BASE = 58, GDB_YMM0_HIGH = 60, XMM_SIZE = 16, YMM_SIZE = 32 };

static bool decode_instruction(const uint8_t *bytes, size_t size,
                               struct machine_instruction *instruction)
{
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder, bytes, size, &instruction->info, instruction->operands));
}

bool read_machine_instruction(struct replay_process *process, uint64_t address,
                              struct machine_instruction *instruction)
{
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    size_t size = sizeof bytes;

    instruction->address = address;
    instruction->process = process;
    while (size && !replay_read_memory(process, address, bytes, size)) /* the mapping may end */
        size--;
    return decode_instruction(bytes, size, instruction) &&
           replay_read_registers(process, instruction->registers);
}

const char *get_base_mnemonic(const struct machine_instruction *instruction)
{
    const char *name = ZydisMnemonicGetString(instruction->info.mnemonic);

    return name + (*name == 'v');
}

static int get_register_index(ZydisRegister name)
{
    static const int dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

    if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
        return dwarf_numbers[whole - ZYDIS_REGISTER_RAX];
    if (whole >= ZYDIS_REGISTER_ZMM0 && whole <= ZYDIS_REGISTER_ZMM31)
        return FIRST_VECTOR_REGISTER + (int)(whole - ZYDIS_REGISTER_ZMM0);
    return NO_REGISTER;
}

/* 0 for no register, and for the vector index of a gather. */
static uint64_t get_address_register(const struct machine_instruction *instruction,
                                     ZydisRegister name)
{
    int index = get_register_index(name);

    if (name == ZYDIS_REGISTER_RIP)
        return instruction->address + instruction->info.length;
    return index != NO_REGISTER && index < FIRST_VECTOR_REGISTER ? instruction->registers[index]
                                                                 : 0;
}

struct value_location locate_operand(const struct machine_instruction *instruction,
                                     const ZydisDecodedOperand *operand)
{
    struct value_location location = {NO_REGISTER, .size = operand->size / CHAR_BIT};

    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        location.register_index = get_register_index(operand->reg.value);
        location.address =
            operand->reg.value >= ZYDIS_REGISTER_AH && operand->reg.value <= ZYDIS_REGISTER_BH;
        location.size *= location.register_index != NO_REGISTER;
        return location;
    }
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
        return (struct value_location){NO_REGISTER, 0, 0};
    location.address = get_address_register(instruction, operand->mem.base) +
                       get_address_register(instruction, operand->mem.index) * operand->mem.scale +
                       operand->mem.disp.value;
    if (operand->mem.segment == ZYDIS_REGISTER_FS)
        location.address += replay_read_register(instruction->process, GDB_FS_BASE);
    if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
        operand->mem.base == ZYDIS_REGISTER_RSP && operand->actions & ZYDIS_OPERAND_ACTION_WRITE)
        location.address -= location.size; /* a push or a call */
    return location;
}

bool read_value(struct replay_process *process, struct value_location location, struct value *value)
{
    uint64_t registers[REGISTER_COUNT];
    uint8_t bytes[YMM_SIZE] = {0};
    int vector = location.register_index - FIRST_VECTOR_REGISTER;

    *value = (struct value){.size = location.size};
    if (location.size > sizeof value->bytes)
        return false;
    if (is_in_memory(location))
        return replay_read_data(process, location.address, value->bytes, location.size);
    if (location.address + location.size > sizeof bytes || vector >= XMM_COUNT)
        return false;
    if (vector < 0 && replay_read_registers(process, registers))
        memcpy(bytes, &registers[location.register_index], sizeof *registers);
    else if (vector < 0 ||
             !replay_read_register_bytes(process, GDB_XMM0 + vector, bytes, XMM_SIZE) ||
             (location.address + location.size > XMM_SIZE &&
              !replay_read_register_bytes(process, GDB_YMM0_HIGH + vector, bytes + XMM_SIZE,
                                          XMM_SIZE)))
        return false;
    memcpy(value->bytes, bytes + location.address, location.size);
    return true;
}

struct instruction_summary summarize_instruction(const struct machine_instruction *instruction)
{
    static const enum control_transfer transfers[ZYDIS_CATEGORY_MAX_VALUE + 1] = {
        [ZYDIS_CATEGORY_COND_BR] = TRANSFER_BRANCH,
        [ZYDIS_CATEGORY_UNCOND_BR] = TRANSFER_JUMP,
        [ZYDIS_CATEGORY_CALL] = TRANSFER_CALL,
        [ZYDIS_CATEGORY_RET] = TRANSFER_RETURN,
    };
    const ZydisDecodedInstruction *info = &instruction->info;
    struct instruction_summary summary = {instruction->address, instruction->address + info->length,
                                          .transfer = transfers[info->meta.category],
                                          .mnemonic = info->mnemonic};

    for (int i = 0; i < info->operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        int index = operand->type == ZYDIS_OPERAND_TYPE_REGISTER
                        ? get_register_index(operand->reg.value)
                        : NO_REGISTER;

        if (index != NO_REGISTER && operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            summary.written_registers |= 1ULL << index;
        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative)
            summary.target = summary.end + operand->imm.value.s;
    }
    return summary;
}

GArray *summarize_function(struct replay_process *process, uint64_t address)
{
    struct memory_range range = find_function(process, address);
    GArray *function = g_array_new(false, false, sizeof(struct instruction_summary));
    g_autofree uint8_t *bytes = g_malloc(range.size);
    struct machine_instruction instruction;

    if (!range.size || !replay_read_memory(process, range.address, bytes, range.size))
        return function;
    for (size_t offset = 0; offset < range.size &&
                            decode_instruction(bytes + offset, range.size - offset, &instruction);
         offset += instruction.info.length) {
        instruction.address = range.address + offset;
        struct instruction_summary summary = summarize_instruction(&instruction);

        g_array_append_val(function, summary);
    }
    return function;
}

guint find_instruction_index(const GArray *function, uint64_t address)
{
    guint index = BISECT(i, 0, function->len, get_summary(function, i)->end <= address);

    return index < function->len && get_summary(function, index)->address <= address
               ? index
               : function->len;
}

uint64_t find_preceding_instruction(struct replay_process *process, uint64_t end)
{
    g_autoptr(GArray) function = summarize_function(process, end - 1);
    guint index = find_instruction_index(function, end - 1);

    return index < function->len && get_summary(function, index)->end == end
               ? get_summary(function, index)->address
               : 0;
}
