"""Generates the agent expressions of replay/condition.h, also from DWARF expressions."""
import struct
from typing import Any, List, NamedTuple, Tuple

from rrmpi_syntax import Unsupported

# Each instruction is an opcode and an operand. A jump's operand is the number of instructions to skip.
Code = List[Tuple[int, int]]

(ADD, SUB, MUL, DIV_SIGNED, DIV_UNSIGNED, REM_SIGNED, REM_UNSIGNED, LSH, RSH_SIGNED,
 RSH_UNSIGNED) = range(0x02, 0x0c)
(LOG_NOT, BIT_AND, BIT_OR, BIT_XOR, BIT_NOT, EQUAL, LESS_SIGNED, LESS_UNSIGNED, EXT, REF8) = range(0x0e, 0x18)
IF_GOTO, GOTO, CONST8, _, _, CONST64, REG, END, DUP, POP, ZERO_EXT, SWAP = range(0x20, 0x2c)
(DOUBLE_ADD, DOUBLE_SUB, DOUBLE_MUL, DOUBLE_DIV, INTEGER_TO_DOUBLE, FLOAT_TO_DOUBLE,
 DOUBLE_TO_FLOAT) = range(0x70, 0x77)
OPERAND_SIZES = {EXT: 1, ZERO_EXT: 1, IF_GOTO: 2, GOTO: 2, CONST8: 1, CONST64: 8, REG: 2}
SIGN_BIT, INFINITY_BITS = 1 << 63, 0x7ff << 52

GDB_REGISTERS = [0, 3, 2, 1, *range(4, 17), *range(40, 56)]  # by DWARF number
(DW_ADDR, DW_DEREF, DW_CONST1U, DW_CONSTS, DW_DUP, DW_DROP, DW_OVER, DW_SWAP, DW_NEG, DW_NOT,
 DW_PLUS_UCONST) = 0x03, 0x06, 0x08, 0x11, 0x12, 0x13, 0x14, 0x16, 0x1f, 0x20, 0x23
(DW_LIT0, DW_REG0, DW_BREG0, DW_REGX, DW_FBREG, DW_BREGX, DW_DEREF_SIZE, DW_PUSH_OBJECT_ADDRESS, DW_CALL_FRAME_CFA,
 DW_STACK_VALUE) = 0x30, 0x50, 0x70, 0x90, 0x91, 0x92, 0x94, 0x97, 0x9c, 0x9f
DW_DIV, DW_MINUS, DW_MUL, DW_PLUS, DW_XOR, DW_IMPLICIT_VALUE = 0x1b, 0x1c, 0x1e, 0x22, 0x27, 0x9e
# Each typed operation has a DWARF 5 opcode and a GNU one.
DW_CONST_TYPE, DW_REGVAL_TYPE, DW_DEREF_TYPE, DW_CONVERT = (0xa4, 0xf4), (0xa5, 0xf5), (0xa6, 0xf6), (0xa8, 0xf7)
DW_ATE_FLOAT, DW_ATE_SIGNED, DW_ATE_SIGNED_CHAR = 4, 5, 6
DWARF_OPERATORS = {0x1a: BIT_AND, DW_DIV: DIV_SIGNED, DW_MINUS: SUB, DW_MUL: MUL, 0x21: BIT_OR, DW_PLUS: ADD, 0x24: LSH,
                   0x25: RSH_UNSIGNED, 0x26: RSH_SIGNED, DW_XOR: BIT_XOR, 0x29: EQUAL, 0x2d: LESS_SIGNED}
DWARF_FLOAT_OPERATORS = {DW_DIV: DOUBLE_DIV, DW_MINUS: DOUBLE_SUB, DW_MUL: DOUBLE_MUL, DW_PLUS: DOUBLE_ADD}


def emit(*opcodes: int) -> Code:
    return [(opcode, 0) for opcode in opcodes]


def push_constant(value: int) -> Code:
    return [(CONST8 if 0 <= value < 128 else CONST64, value % (1 << 64))]


def push_double(value: float) -> Code:
    return push_constant(struct.unpack("Q", struct.pack("d", value))[0])


def push_register(dwarf_number: int) -> Code:
    if dwarf_number >= len(GDB_REGISTERS):
        raise Unsupported("a variable is in an x87 or AVX-512 register")
    return [(REG, GDB_REGISTERS[dwarf_number])]


def add_offset(code: Code, offset: int) -> Code:
    return code + push_constant(offset) + emit(ADD) if offset else code


def load_bytes(size: int) -> Code:
    if size not in (1, 2, 4, 8):
        raise Unsupported(f"a value has {size} bytes")
    return emit(REF8 + size.bit_length() - 1)


def extend_integer(size: int, is_signed: bool) -> Code:
    return [(EXT if is_signed else ZERO_EXT, 8 * size)] if size < 8 else []


def select_value(condition: Code, if_true: Code, if_false: Code) -> Code:
    return condition + [(IF_GOTO, len(if_false) + 1)] + if_false + [(GOTO, len(if_true))] + if_true


def clear_sign(double: Code) -> Code:
    return double + push_constant(SIGN_BIT - 1) + emit(BIT_AND)


def test_nan(double: Code) -> Code:
    return clear_sign(double) + push_constant(INFINITY_BITS) + emit(SWAP, LESS_SIGNED)


def compare_doubles(left: Code, right: Code, comparison: Code) -> Code:
    """Applies a `comparison` of signed integers to doubles. It is false for a NaN, and -0 equals 0."""
    make_key = select_value(emit(DUP) + push_constant(0) + emit(LESS_SIGNED),
                            push_constant(SIGN_BIT) + emit(SWAP, SUB), [])
    return select_value(left + make_key + right + make_key + comparison,
                        test_nan(left) + test_nan(right) + emit(BIT_OR, LOG_NOT), push_constant(0))


def assemble(code: Code) -> str:
    """Returns the hexadecimal bytecode of a condition."""
    code, offsets, result = code + emit(END), [0], b""
    for opcode, _ in code:
        offsets.append(offsets[-1] + 1 + OPERAND_SIZES.get(opcode, 0))
    for index, (opcode, operand) in enumerate(code):
        operand = offsets[index + 1 + operand] if opcode in (IF_GOTO, GOTO) else operand
        result += bytes([opcode]) + operand.to_bytes(OPERAND_SIZES.get(opcode, 0), "big")
    return result.hex()


class StackEntry(NamedTuple):
    """With DW_ATE_FLOAT, `code` gives a double, whatever `size` is."""
    code: Code
    size: int = 8
    encoding: int = DW_ATE_SIGNED


def decode_bits(code: Code, size: int, encoding: int) -> StackEntry:
    """`code` gives a value's bytes, and possibly others above them."""
    if size > 8:
        raise Unsupported(f"a variable's location has a value of {size} bytes")
    if encoding == DW_ATE_FLOAT:
        return StackEntry(code + emit(FLOAT_TO_DOUBLE) * (size == 4), size, encoding)
    return StackEntry(code + extend_integer(size, encoding in (DW_ATE_SIGNED, DW_ATE_SIGNED_CHAR)), size, encoding)


def encode_bits(entry: StackEntry) -> Code:
    return entry.code + emit(DOUBLE_TO_FLOAT) * ((entry.size, entry.encoding) == (4, DW_ATE_FLOAT))


def convert_entry(entry: StackEntry, size: int = 8, encoding: int = DW_ATE_SIGNED) -> StackEntry:
    """Also rounds or truncates the result of an operation to its type."""
    code = entry.code
    if entry.encoding == DW_ATE_FLOAT and encoding != DW_ATE_FLOAT:
        raise Unsupported("a variable's location converts floating point to an integer")
    if entry.encoding != DW_ATE_FLOAT and encoding == DW_ATE_FLOAT:
        code = code + emit(INTEGER_TO_DOUBLE)
    return decode_bits(encode_bits(StackEntry(code, size, encoding)), size, encoding)


def apply_operator(opcode: int, left: StackEntry, right: StackEntry) -> StackEntry:
    operator = (DWARF_FLOAT_OPERATORS if left.encoding == DW_ATE_FLOAT else DWARF_OPERATORS).get(opcode)
    if not operator:
        raise Unsupported(f"a variable's location has DWARF operation {opcode:#x}")
    return convert_entry(left._replace(code=left.code + right.code + emit(operator)), left.size, left.encoding)


def translate_operand(operation: Any, layout: Any, object_address: Code) -> Code:
    """Returns no code unless `operation` only pushes a value."""
    opcode, operand, second_operand = operation[:3]
    if opcode in (DW_ADDR, DW_IMPLICIT_VALUE, *DW_CONST_TYPE) or DW_CONST1U <= opcode <= DW_CONSTS:
        return push_constant(operand)
    if DW_LIT0 <= opcode < DW_REG0:
        return push_constant(opcode - DW_LIT0)
    if DW_REG0 <= opcode < DW_REGX:
        return add_offset(push_register((opcode - DW_REG0) % 32), operand if opcode >= DW_BREG0 else 0)
    if opcode in (DW_REGX, DW_BREGX, *DW_REGVAL_TYPE):
        return add_offset(push_register(operand), second_operand if opcode == DW_BREGX else 0)
    if opcode == DW_FBREG:
        return add_offset(translate_location(layout["frame_base"], layout, [])[0], operand)
    if opcode == DW_CALL_FRAME_CFA:
        return translate_location(layout["cfa"], layout, [])[0]
    return object_address if opcode == DW_PUSH_OBJECT_ADDRESS else []


def translate_location(expression: Any, layout: Any, object_address: Code) -> Tuple[Code, bool]:
    """Returns the code, and whether it gives an address instead of a value. See variable_layout.h."""
    if not expression:
        raise Unsupported("a variable or an array's bound has no location there")
    stack: List[StackEntry] = []
    for operation in expression:
        opcode, operand, base_type = operation[0], operation[1], operation[3] if operation[3:] else (8, DW_ATE_SIGNED)
        code = translate_operand(operation, layout, object_address)
        if code:
            stack.append(decode_bits(code, *base_type))
        elif opcode in (DW_DEREF, DW_DEREF_SIZE, *DW_DEREF_TYPE):
            stack.append(decode_bits(stack.pop().code + load_bytes(8 if opcode == DW_DEREF else operand), *base_type))
        elif opcode in DW_CONVERT:
            stack.append(convert_entry(stack.pop(), *base_type))
        elif opcode == DW_PLUS_UCONST:
            stack.append(apply_operator(DW_PLUS, stack.pop(), StackEntry(push_constant(operand))))
        elif opcode in (DW_DUP, DW_OVER):
            stack.append(stack[-1 if opcode == DW_DUP else -2])
        elif opcode in (DW_DROP, DW_SWAP):
            stack[-2:] = [stack[-2]] if opcode == DW_DROP else [stack[-1], stack[-2]]
        elif opcode in (DW_NEG, DW_NOT):
            minus_one = convert_entry(StackEntry(push_constant(-1)), *stack[-1][1:])
            stack.append(apply_operator(DW_MUL if opcode == DW_NEG else DW_XOR, stack.pop(), minus_one))
        elif opcode != DW_STACK_VALUE:
            stack[-2:] = [apply_operator(opcode, *([StackEntry([])] * 2 + stack)[-2:])]
    is_value = opcode in (DW_STACK_VALUE, DW_IMPLICIT_VALUE, DW_REGX) or DW_REG0 <= opcode < DW_BREG0
    return encode_bits(stack[-1]), not is_value


def translate_property(description: Any, layout: Any, object_address: Code) -> Code:
    """Returns the code for the value of an array's bound, stride or data location."""
    if not isinstance(description, dict):
        return translate_location(description, layout, object_address)[0]
    code, is_address = translate_location(description["location"], layout, object_address)
    return code + (load_bytes(description["size"]) if is_address else []) + extend_integer(description["size"], True)
