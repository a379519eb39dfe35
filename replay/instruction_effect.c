/*
 * Moves and shuffles with a fixed pattern are described for each byte of their result. The caller
 * compares values, so an instruction that is described wrongly ends a search without an answer.
 */
#include "replay/instruction_effect.h"

enum { LANE_SIZE = 16, MAX_DATA_OPERANDS = 4 };

/* An instruction's explicit operands, without masks and immediates. */
struct operands {
    const struct machine_instruction *instruction;
    const char *name;
    const ZydisDecodedOperand *list[MAX_DATA_OPERANDS];
    int count;
    const ZydisDecodedOperand *first, *second; /* the last two, so `first` may be the destination */
    bool has_immediate;
    size_t immediate;
};

struct byte_source {
    enum effect_kind kind;
    const ZydisDecodedOperand *operand;
    size_t offset;
};

#define copy_byte(operand, offset) ((struct byte_source){EFFECT_COPY, operand, offset})
#define CONSTANT_BYTE ((struct byte_source){.kind = EFFECT_CONSTANT})
#define UNKNOWN_BYTE ((struct byte_source){.kind = EFFECT_UNKNOWN})
#define is_memory(operand) ((operand)->type == ZYDIS_OPERAND_TYPE_MEMORY)
#define get_size(operand) ((size_t)(operand)->size / CHAR_BIT)

/* `patterns` are globs, separated by spaces. */
static bool matches_name(const char *name, const char *patterns)
{
    g_auto(GStrv) list = g_strsplit(patterns, " ", 0);

    for (char **pattern = list; *pattern; pattern++)
        if (g_pattern_match_simple(*pattern, name))
            return true;
    return false;
}

#define is_named(patterns) matches_name(operands->name, patterns)

static struct operands list_operands(const struct machine_instruction *instruction)
{
    struct operands operands = {instruction, .name = get_base_mnemonic(instruction)};

    for (int i = 0; i < instruction->info.operand_count_visible; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];

        if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
            operands.has_immediate = true;
            operands.immediate = operand->imm.value.u;
        } else if (operand->encoding != ZYDIS_OPERAND_ENCODING_MASK &&
                   operands.count < MAX_DATA_OPERANDS) {
            operands.first = operands.count ? operands.second : operand;
            operands.second = operands.list[operands.count++] = operand;
        }
    }
    return operands;
}

static size_t get_full_size(const ZydisDecodedOperand *operand)
{
    return is_memory(operand)
               ? get_size(operand)
               : ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) / CHAR_BIT;
}

static size_t get_element_size(const struct operands *operands)
{
    if (is_named("*x8 *x4") && !is_named("*32x4"))
        return 2 * LANE_SIZE;
    if (is_named("*128 *x2 *x4"))
        return LANE_SIZE;
    if (is_named("*pd *sd *qdq pextrq pinsrq"))
        return sizeof(uint64_t);
    if (is_named("*wd *w") && !is_named("*bw"))
        return sizeof(uint16_t);
    return is_named("*bw *b") ? 1 : sizeof(uint32_t);
}

static struct byte_source map_move(const struct operands *operands, size_t offset)
{
    const ZydisDecodedOperand *first = operands->first, *second = operands->second;
    const size_t half = LANE_SIZE / 2;

    if (is_named("mov") && operands->has_immediate)
        return CONSTANT_BYTE;
    if (is_named("mov movzx movsx movsxd movap? movup? movdq* lddqu movnt* movq movd *maskmov*"))
        return offset < get_size(second) ? copy_byte(second, offset) : CONSTANT_BYTE;
    if (is_named("movsd movss") && offset >= get_element_size(operands))
        return is_memory(second) ? CONSTANT_BYTE : copy_byte(first, offset);
    if (is_named("movsd movss movlp?"))
        return copy_byte(offset < half ? second : first, offset);
    if (is_named("movhlps") || (is_named("movhp?") && is_memory(operands->list[0])))
        return offset < half ? copy_byte(second, offset + half) : copy_byte(first, offset);
    if (is_named("movhp? movlhps"))
        return offset < half ? copy_byte(first, offset) : copy_byte(second, offset - half);
    if (is_named("movddup"))
        return copy_byte(second, offset & ~half);
    if (is_named("movs?dup"))
        return copy_byte(second, is_named("movshdup") ? offset | 4 : offset & ~4UL);
    if (is_named("*broadcast*"))
        return copy_byte(second, offset % get_size(second));
    return UNKNOWN_BYTE;
}

/* For the permutations whose indices are in an operand. */
static struct byte_source map_by_indices(const struct operands *operands, size_t offset)
{
    bool is_across_lanes = is_named("permd permps");
    size_t size = is_named("pshufb") ? 1 : get_element_size(operands);
    const ZydisDecodedOperand *data = is_across_lanes ? operands->second : operands->first;
    struct value_location location =
        locate_operand(operands->instruction, is_across_lanes ? operands->first : operands->second);
    struct value control;

    location.address += offset - offset % size;
    location.size = 1;
    if (!is_named("permd permps permilp? pshufb") ||
        !read_value(operands->instruction->process, location, &control))
        return UNKNOWN_BYTE;
    size_t width = is_across_lanes ? get_full_size(operands->list[0]) : LANE_SIZE;
    size_t index = *control.bytes >> is_named("permilpd");

    if (size == 1 && index > INT8_MAX)
        return CONSTANT_BYTE;
    return copy_byte(data, offset - offset % width + index * size % width + offset % size);
}

/* The mask is the last operand, which the SSE encoding does not list. */
static struct byte_source map_by_mask(const struct operands *operands, size_t offset)
{
    size_t size = get_element_size(operands);
    bool is_legacy = operands->instruction->info.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    struct value_location location = {FIRST_VECTOR_REGISTER, offset - offset % size + size - 1, 1};
    struct value mask;

    if (!is_legacy)
        location.register_index =
            locate_operand(operands->instruction, operands->second).register_index;
    if (!read_value(operands->instruction->process, location, &mask))
        return UNKNOWN_BYTE;
    return copy_byte(operands->list[!is_legacy + (*mask.bytes > INT8_MAX)], offset);
}

static struct byte_source map_shuffle(const struct operands *operands, size_t offset)
{
    const ZydisDecodedOperand *first = operands->first, *second = operands->second;
    size_t size = get_element_size(operands), control = operands->immediate;
    size_t index = offset / size, lane_index = offset % LANE_SIZE / size;
    size_t base = offset - offset % LANE_SIZE + offset % size;

    if (is_named("*unpck*"))
        return copy_byte(lane_index % 2 ? second : first,
                         base + lane_index / 2 * size + (is_named("*unpckh*") ? LANE_SIZE / 2 : 0));
    if (is_named("blendvp? pblendvb"))
        return map_by_mask(operands, offset);
    if (!operands->has_immediate)
        return map_by_indices(operands, offset);
    if (is_named("shufpd permilpd"))
        return copy_byte(is_named("shufpd") && !lane_index ? first : second,
                         base + (control >> index & 1) * size);
    if (is_named("shufps permilps pshufd"))
        return copy_byte(is_named("shufps") && lane_index < 2 ? first : second,
                         base + (control >> 2 * lane_index & 3) * size);
    if (is_named("permpd permq"))
        return copy_byte(second, (offset & ~24UL) + (control >> (offset / 8 % 4 * 2) & 3) * 8);
    if (is_named("perm2?128")) {
        control >>= 4 * index;
        return control & 8
                   ? CONSTANT_BYTE
                   : copy_byte(control & 2 ? second : first, (control & 1) * size + offset % size);
    }
    if (is_named("extract* pextr?"))
        return index ? CONSTANT_BYTE
                     : copy_byte(second, (control * size + offset) % get_full_size(second));
    if (is_named("insertps") && control >> index & 1)
        return CONSTANT_BYTE;
    if (is_named("insertps"))
        return index == (control >> 4 & 3)
                   ? copy_byte(second, base + (is_memory(second) ? 0 : (control >> 6 & 3) * size))
                   : copy_byte(first, offset);
    if (is_named("insert* pinsr?"))
        return index == control % (get_full_size(first) / size) ? copy_byte(second, offset % size)
                                                                : copy_byte(first, offset);
    if (is_named("blendp? pblendd pblendw"))
        return copy_byte(control >> index % CHAR_BIT & 1 ? second : first, offset);
    if (is_named("palignr psrldq") && offset % LANE_SIZE + control < LANE_SIZE)
        return copy_byte(second, offset + control);
    if (is_named("palignr") && control <= LANE_SIZE)
        return copy_byte(first, offset + control - LANE_SIZE);
    return UNKNOWN_BYTE;
}

static const ZydisDecodedOperand *find_other_operand(const struct machine_instruction *instruction,
                                                     const ZydisDecodedOperand *destination)
{
    for (int i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];

        if (operand != destination && (i < instruction->info.operand_count_visible ||
                                       operand->type == ZYDIS_OPERAND_TYPE_MEMORY))
            return operand;
    }
    return NULL;
}

static bool is_scalar(const struct operands *operands)
{
    return is_named("*sd *ss") && !is_named("p* mov* broadcast*");
}

static struct byte_source map_byte(const struct operands *operands,
                                   const ZydisDecodedOperand *destination, size_t offset)
{
    bool is_legacy = operands->instruction->info.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;

    if (offset >= get_full_size(destination)) {
        bool is_cleared = !is_legacy || get_full_size(destination) == sizeof(uint32_t);

        return (struct byte_source){.kind = is_cleared ? EFFECT_CONSTANT : EFFECT_NONE};
    }
    if (is_named("push pop xchg")) {
        const ZydisDecodedOperand *source = find_other_operand(operands->instruction, destination);

        return operands->has_immediate ? CONSTANT_BYTE : copy_byte(source, offset);
    }
    if (destination != operands->list[0])
        return UNKNOWN_BYTE;
    if (is_scalar(operands) && offset >= get_element_size(operands))
        return copy_byte(is_legacy || is_named("f*") ? destination : operands->first, offset);
    struct byte_source source = map_move(operands, offset);

    return source.kind == EFFECT_UNKNOWN ? map_shuffle(operands, offset) : source;
}

static void add_source(struct effect *effect, const struct operands *operands,
                       const ZydisDecodedOperand *operand, size_t offset, size_t size)
{
    struct value_location location = locate_operand(operands->instruction, operand);

    if (!location.size || effect->source_count == MAX_EFFECT_SOURCES)
        return;
    /* A memory operand that is smaller than the vector is broadcast. */
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the instruction has this operand
    location.address += is_memory(operand) ? offset % location.size : offset;
    location.size = size;
    effect->sources[effect->source_count++] = location;
}

/* Succeeds if exactly one element of the operands has the value. */
static void select_by_value(struct effect *effect, const struct operands *operands, size_t offset,
                            const uint8_t *bytes)
{
    bool keeps_lane = is_named("cmov* *blend*");

    for (int i = 0; i < operands->count; i++) {
        const ZydisDecodedOperand *operand = operands->list[i];
        struct value_location location = locate_operand(operands->instruction, operand);

        if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) && !is_named("cmov*"))
            continue;
        for (size_t start = offset % effect->size;
             location.size && start + effect->size <= get_full_size(operand);
             start += effect->size) {
            struct value_location element = {location.register_index, location.address + start,
                                             effect->size};
            struct value value;

            if ((!keeps_lane || start == offset) &&
                (!read_value(operands->instruction->process, element, &value) ||
                 memcmp(value.bytes, bytes, value.size) == 0))
                add_source(effect, operands, operand, start, effect->size);
        }
    }
    effect->kind = effect->source_count == 1 ? EFFECT_COPY : EFFECT_UNKNOWN;
}

static void select_gathered(struct effect *effect, const struct operands *operands, size_t offset)
{
    const ZydisDecodedOperand *memory = operands->list[1];
    ZydisDecodedOperand indices = {
        .type = ZYDIS_OPERAND_TYPE_REGISTER,
        // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the instruction has this operand
        .reg.value = memory->mem.index};
    size_t size = is_named("*pd *q") ? sizeof(int64_t) : sizeof(int32_t);
    size_t index_size = is_named("*gatherq*") ? sizeof(int64_t) : sizeof(int32_t);
    struct value_location location = locate_operand(operands->instruction, &indices);
    struct value index;
    int64_t wide_index;
    int32_t narrow_index;

    location.address = offset / size * index_size;
    location.size = index_size;
    if (!read_value(operands->instruction->process, location, &index))
        return;
    memcpy(&wide_index, index.bytes, sizeof wide_index);
    memcpy(&narrow_index, index.bytes, sizeof narrow_index);
    effect->kind = EFFECT_COPY;
    effect->size = MIN(effect->size, size - offset % size);
    add_source(effect, operands, memory, offset % size, effect->size);
    effect->sources[0].address +=
        (index_size == sizeof wide_index ? wide_index : narrow_index) * memory->mem.scale;
}

size_t get_float_operand_size(const struct machine_instruction *instruction)
{
    const char *name = get_base_mnemonic(instruction);

    if (matches_name(name, "cvt*"))
        return matches_name(name, "*sd2* *pd2*")   ? sizeof(double)
               : matches_name(name, "*ss2* *ps2*") ? sizeof(float)
                                                   : 0;
    if (matches_name(name, "p* and* or* xor*"))
        return 0;
    return matches_name(name, "*sd *pd")   ? sizeof(double)
           : matches_name(name, "*ss *ps") ? sizeof(float)
                                           : 0;
}

static void list_inputs(struct effect *effect, const struct operands *operands, size_t offset)
{
    size_t float_size = get_float_operand_size(operands->instruction);
    size_t result_size = get_element_size(operands), size = float_size ? float_size : effect->size;
    bool is_unary = is_named("cvt* *sqrt* round* rndscale* rcp*");

    effect->kind = float_size ? EFFECT_ARITHMETIC : EFFECT_BITWISE;
    if (is_named("haddp? hsubp?")) {
        size_t half = LANE_SIZE / 2, start = offset - offset % LANE_SIZE + offset % half * 2;

        for (size_t i = 0; i < 2; i++)
            add_source(effect, operands, offset & half ? operands->second : operands->first,
                       start + i * size, size);
        return;
    }
    for (int i = is_unary ? operands->count - 1 : 0; i < operands->count; i++)
        if (operands->list[i]->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
            add_source(effect, operands, operands->list[i],
                       float_size ? offset / result_size * size : offset, size);
}

/* A watchpoint can trigger late in a string instruction, so its extent is checked only roughly. */
static struct effect get_string_effect(const struct machine_instruction *instruction,
                                       struct value_location location)
{
    enum { RCX = 2, RSI = 4, RDI = 5 };
    const uint64_t *registers = instruction->registers;
    const char *name = get_base_mnemonic(instruction);
    bool is_move = matches_name(name, "movs?");
    int64_t offset = (int64_t)(location.address - registers[RDI]);
    uint64_t extent = (instruction->info.attributes & ZYDIS_ATTRIB_HAS_REP ? registers[RCX] : 1) *
                      get_size(&instruction->operands[0]);

    if (!matches_name(name, "movs? stos?") || offset >= (int64_t)extent ||
        (offset < 0 && is_move && llabs((int64_t)(location.address - registers[RSI])) < -offset))
        return (struct effect){.kind = EFFECT_NONE};
    if (!is_move)
        return (struct effect){EFFECT_CONSTANT, .size = location.size};
    size_t size = MIN(location.size, extent - offset);

    return (struct effect){EFFECT_COPY, 0, size, {{NO_REGISTER, registers[RSI] + offset, size}}, 1};
}

static const ZydisDecodedOperand *find_destination(const struct machine_instruction *instruction,
                                                   struct value_location location,
                                                   struct value_location *written)
{
    for (int i = 0; i < instruction->info.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];

        if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        *written = locate_operand(instruction, operand);
        if (written->size && written->register_index == location.register_index &&
            written->address < location.address + location.size &&
            (!is_in_memory(location) || location.address < written->address + written->size))
            return operand;
    }
    return NULL;
}

struct effect get_effect(const struct machine_instruction *instruction,
                         struct value_location location, const struct value *value)
{
    if (instruction->info.meta.category == ZYDIS_CATEGORY_STRINGOP && is_in_memory(location))
        return get_string_effect(instruction, location);
    struct value_location written;
    const ZydisDecodedOperand *destination = find_destination(instruction, location, &written);

    if (!destination)
        return (struct effect){.kind = EFFECT_NONE};
    const struct operands list = list_operands(instruction), *operands = &list;
    uint64_t start = MAX(location.address, written.address), offset = start - written.address;
    struct byte_source source = map_byte(operands, destination, offset);
    struct effect effect = {source.kind, start - location.address,
                            .size = location.address + location.size - start};

    if (offset < get_full_size(destination))
        effect.size = MIN(effect.size, get_full_size(destination) - offset);
    if (source.kind == EFFECT_COPY && source.operand) {
        for (size_t i = 1; i < effect.size; i++) {
            struct byte_source next = map_byte(operands, destination, offset + i);

            if (next.operand != source.operand || next.offset != source.offset + i)
                effect.size = i;
        }
        add_source(&effect, operands, source.operand, source.offset, effect.size);
        effect.kind = effect.source_count ? EFFECT_COPY : EFFECT_UNKNOWN;
    } else if (source.kind != EFFECT_UNKNOWN) {
        return effect;
    } else if (is_named("*gather*") && destination == operands->list[0]) {
        select_gathered(&effect, operands, offset);
    } else if (is_named("*mov* *blend* perm* *shuf* *align* *lldq *rldq *compress* *expand*")) {
        select_by_value(&effect, operands, offset, value->bytes + effect.offset);
    } else if (!is_named("fst* dpp? *xsave* *scatter* leave cmpxchg*")) {
        list_inputs(&effect, operands, offset);
    }
    return effect;
}
