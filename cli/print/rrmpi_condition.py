"""Compiles a condition at the current instruction, so that the replayed process can evaluate it.

The result is only a filter: gdb evaluates the condition again wherever it passes. So it must pass
if the condition is true, and a part that cannot be compiled counts as whatever makes it pass.
"""
import re
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

import rrmpi_bytecode as agent
from rrmpi_array import find_container_member, is_signed_type
from rrmpi_bytecode import Code, emit, push_constant
from rrmpi_remote import gdb, resolve_reference, send_inspection_request
from rrmpi_syntax import Node, Unsupported, parse_expression

FUNCTION_PREFIX = "$_rrmpi_"
# The opcodes for signed integers, unsigned integers and doubles.
ARITHMETIC = {"+": (agent.ADD, agent.ADD, agent.DOUBLE_ADD), "-": (agent.SUB, agent.SUB, agent.DOUBLE_SUB),
              "*": (agent.MUL, agent.MUL, agent.DOUBLE_MUL), "%": (agent.REM_SIGNED, agent.REM_UNSIGNED, 0),
              "/": (agent.DIV_SIGNED, agent.DIV_UNSIGNED, agent.DOUBLE_DIV), "&": (agent.BIT_AND, agent.BIT_AND, 0),
              "|": (agent.BIT_OR, agent.BIT_OR, 0), "^": (agent.BIT_XOR, agent.BIT_XOR, 0)}
COMPARISONS = ("==", "!=", "<", ">", "<=", ">=")
INTEGER_TYPES = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_PTR)
REFERENCE_TYPES = (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)


class Object(NamedTuple):
    """`code` gives the address, or else the raw value. `symbol` and `members` lead to its DWARF type."""
    code: Code
    type: Any
    is_address: bool
    symbol: Any = None
    members: Tuple[str, ...] = ()


class Number(NamedTuple):
    """`code` gives an integer that is extended to 64 bits, or a double, whatever `size` is."""
    code: Code
    size: int
    is_signed: bool
    is_float: bool = False
    is_pointer: bool = False


def find_field(structure: Any, name: str) -> Optional[Tuple[int, Any]]:
    """Returns the offset and the type of a member, which may be inherited."""
    fields = [field for field in structure.fields() if getattr(field, "bitpos", None) is not None]
    for field in sorted(fields, key=lambda field: bool(field.name != name)):
        if field.name == name:
            return None if field.bitsize else (field.bitpos // 8, field.type)
        nested = find_field(field.type.strip_typedefs(), name) if field.is_base_class or not field.name else None
        if nested:
            return field.bitpos // 8 + nested[0], nested[1]
    return None


def dereference(pointer: Object) -> Object:
    return pointer._replace(code=pointer.code + (agent.load_bytes(8) if pointer.is_address else []),
                            type=pointer.type.target().strip_typedefs(), is_address=True)


def follow_reference(value: Object) -> Object:
    value = value._replace(type=value.type.strip_typedefs())
    return dereference(value) if value.type.code in REFERENCE_TYPES else value


def select_member(value: Object, name: str) -> Object:
    value = dereference(value) if value.type.code == gdb.TYPE_CODE_PTR else value
    is_structure = value.is_address and value.type.code in (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)
    field = find_field(value.type, name) if is_structure else None
    if not field:
        raise Unsupported(f"the member {name} has no fixed address")
    return follow_reference(
        Object(agent.add_offset(value.code, field[0]), field[1], True, value.symbol, (*value.members, name)))


def make_constant(value: Any) -> Number:
    value_type = value.type.strip_typedefs()
    if value_type.code == gdb.TYPE_CODE_FLT and value_type.sizeof in (4, 8):
        return Number(agent.push_double(float(value)), value_type.sizeof, True, True)
    if value_type.code not in INTEGER_TYPES or value_type.sizeof > 8:
        raise Unsupported(f"a value has the type {value.type}")
    is_pointer = value_type.code == gdb.TYPE_CODE_PTR
    return Number(push_constant(int(value)), value_type.sizeof, not is_pointer and is_signed_type(value_type),
                  is_pointer=is_pointer)


def convert_number(number: Number, target: Number) -> Code:
    """Converts to the type of `target`, which is at least as wide."""
    if not target.is_float:
        needs_extension = (number.size, number.is_signed) != (target.size, target.is_signed)
        return number.code + (agent.extend_integer(target.size, target.is_signed) if needs_extension else [])
    if number.is_float:
        return number.code
    if number.size == 8 and not number.is_signed:
        raise Unsupported("an unsigned 64-bit integer is converted to floating point")
    if len(number.code) == 1 and number.code[0][0] == agent.CONST8:
        return agent.push_double(number.code[0][1])
    return round_result(number.code + emit(agent.INTEGER_TO_DOUBLE), target).code


def round_result(code: Code, result: Number) -> Number:
    if not result.is_float:
        return result._replace(code=code + agent.extend_integer(result.size, result.is_signed))
    return result._replace(code=code + emit(agent.DOUBLE_TO_FLOAT, agent.FLOAT_TO_DOUBLE) * (result.size == 4))


class Compiler:
    def __init__(self, pc: int, is_fortran: bool) -> None:
        self.pc, self.is_fortran = pc, is_fortran
        self.layouts: Dict[Tuple[str, ...], Any] = {}
        self.omissions: List[str] = []

    def get_layout(self, symbol: Any, members: Tuple[str, ...]) -> Any:
        key = (symbol.name, *members)
        if key not in self.layouts:
            self.layouts[key] = send_inspection_request("describe-variable", pc=self.pc, line=symbol.line,
                                                        variable=symbol.name.split("::")[-1], members=members)["result"]
        if not self.layouts[key]:
            raise Unsupported(f"the location of {symbol.name} is unknown")
        return self.layouts[key]

    def locate_variable(self, name: str) -> Object:
        symbol, is_member = gdb.lookup_symbol(name) if re.fullmatch(r"[\w:]+", name) else (None, False)
        if is_member:
            return select_member(self.locate_variable("this"), name)
        if not symbol:
            raise Unsupported(f"{name} is not a variable")
        if symbol.needs_frame or getattr(symbol.type, "dynamic", self.is_fortran):
            layout = self.get_layout(symbol, ())
            code, is_address = agent.translate_location(layout["location"], layout, [])
            return follow_reference(Object(code, symbol.type, is_address, symbol))
        address = symbol.value().address
        if address is None or "thread-local" in gdb.execute(f"info address {name}", to_string=True):
            raise Unsupported(f"{name} has no fixed address")
        return follow_reference(Object(push_constant(int(address)), symbol.type, True, symbol))

    def locate_fortran_element(self, array: Object, indices: List[Code]) -> Object:
        element = array.type
        bounds: List[Tuple[int, int]] = []
        while element.code == gdb.TYPE_CODE_ARRAY:  # the outermost type is the last dimension
            bounds.insert(0, element.range())
            element = element.target().strip_typedefs()
        if len(indices) != len(bounds) or not array.is_address:
            raise Unsupported("it calls a function, or takes a section of an array")
        layout: Any = {"dimensions": [{"lower": [[agent.DW_CONSTS, lower, 0]], "upper": [[agent.DW_CONSTS, upper, 0]]}
                                      for lower, upper in bounds]}
        if getattr(array.type, "dynamic", True):
            layout = self.get_layout(array.symbol, array.members)

        def translate(owner: Any, key: str, default: Code) -> Code:
            return agent.translate_property(owner[key], layout, array.code) if key in owner else default

        code, stride = translate(layout, "data_location", array.code), push_constant(element.sizeof)
        for index, dimension, next_dimension in zip(indices, layout["dimensions"], [*layout["dimensions"][1:], None]):
            lower, stride = translate(dimension, "lower", push_constant(1)), translate(dimension, "stride", stride)
            code = code + index + lower + emit(agent.SUB) + stride + emit(agent.MUL, agent.ADD)
            if next_dimension is not None and "stride" not in next_dimension:
                extent = agent.translate_property(dimension["upper"], layout, array.code) + lower + emit(agent.SUB)
                stride = stride + agent.add_offset(extent, 1) + emit(agent.MUL)
        return array._replace(code=code, type=element)

    def locate_c_element(self, array: Object, index: Code) -> Object:
        for name in find_container_member(array.type):
            array = select_member(array, name)
        if array.type.code == gdb.TYPE_CODE_PTR:
            element = dereference(array)
        elif array.type.code == gdb.TYPE_CODE_ARRAY and array.is_address:
            element = array._replace(type=array.type.target().strip_typedefs())
        else:
            raise Unsupported("it calls an overloaded operator")
        if getattr(element.type, "dynamic", False):
            raise Unsupported("an array's rows have a variable length")
        offset = index + push_constant(element.type.sizeof) + emit(agent.MUL, agent.ADD)
        return element._replace(code=element.code + offset)

    def locate_object(self, node: Node) -> Object:
        if node.operator == "atom":
            return self.locate_variable(node.text)
        is_dereference = node.operator == "*" and len(node.operands) == 1
        if node.operator not in (".", "(" if self.is_fortran else "[") and not is_dereference:
            raise Unsupported(f"{node.text} is not supported")
        base = self.locate_object(node.operands[0])
        if node.operator == ".":
            return select_member(base, node.operands[1].text)
        indices = [self.compile_number(operand).code for operand in node.operands[1:]]
        if node.operator == "(":
            return self.locate_fortran_element(base, indices)
        return self.locate_c_element(base, indices[-1] if indices else push_constant(0))

    def load_object(self, node: Node) -> Number:
        """Also checks that the code finds the value that gdb has for `node` now."""
        value, expected = self.locate_object(node), gdb.parse_and_eval(node.text)
        number = make_constant(resolve_reference(expected))
        code = value.code + (agent.load_bytes(number.size) if value.is_address else [])
        if number.is_float:
            code = code + emit(agent.FLOAT_TO_DOUBLE) * (number.size == 4)
        elif number.is_signed or not value.is_address:
            code = code + agent.extend_integer(number.size, number.is_signed)
        check = code + number.code + emit(agent.EQUAL)
        if number.is_float:
            check += agent.test_nan(code) + agent.test_nan(number.code) + emit(agent.BIT_AND, agent.BIT_OR)
        # An evaluation that fails counts as true.
        differs = agent.assemble(check + emit(agent.LOG_NOT))
        if send_inspection_request("evaluate-condition", bytecode=differs)["result"]:
            raise Unsupported(f"the location of {node.text} is unknown")
        return number._replace(code=code)

    def promote(self, *numbers: Number) -> Number:
        """Returns the type in which gdb computes with `numbers`."""
        floats = [number for number in numbers if number.is_float]
        size = max(number.size for number in floats or numbers)
        size = size if floats else max(size, 8 if self.is_fortran else 4)
        return Number([], size, bool(floats) or all(number.is_signed or number.size < size for number in numbers),
                      bool(floats))

    def compile_comparison(self, operator: str, left: Number, right: Number) -> Number:
        common = self.promote(left, right)
        first, second = convert_number(left, common), convert_number(right, common)
        less = agent.LESS_SIGNED if common.is_signed else agent.LESS_UNSIGNED
        comparison = emit(*{"<": [less], ">": [agent.SWAP, less], ">=": [less, agent.LOG_NOT],
                            "<=": [agent.SWAP, less, agent.LOG_NOT]}.get(operator, [agent.EQUAL]))
        code = agent.compare_doubles(first, second, comparison) if common.is_float else first + second + comparison
        return Number(code + emit(agent.LOG_NOT) * (operator == "!="), 4, True)

    def compile_arithmetic(self, operator: str, left: Number, right: Number) -> Number:
        common = self.promote(left, right)
        opcode = ARITHMETIC[operator][2 if common.is_float else 0 if common.is_signed else 1]
        if not opcode or left.is_pointer or right.is_pointer:
            raise Unsupported(f"the operator {operator} is not supported for its operands")
        return round_result(convert_number(left, common) + convert_number(right, common) + emit(opcode), common)

    def compile_function(self, name: str, number: Number) -> Number:
        magnitude, infinity = agent.clear_sign(number.code), push_constant(agent.INFINITY_BITS)
        tests = {"isnan": agent.test_nan(number.code), "isinf": magnitude + infinity + emit(agent.EQUAL),
                 "isfinite": magnitude + infinity + emit(agent.LESS_SIGNED)}
        if number.is_float:
            return Number(tests[name], 4, True) if name in tests else number._replace(code=magnitude)
        if name in tests or not number.is_signed:
            raise Unsupported(f"the argument of {name} is an integer")
        is_negative = number.code + push_constant(0) + emit(agent.LESS_SIGNED)
        return round_result(agent.select_value(is_negative, self.negate(number).code, number.code), number)

    def negate(self, number: Number) -> Number:
        if not number.is_float:
            return self.compile_arithmetic("-", number._replace(code=push_constant(0)), number)
        return number._replace(code=number.code + push_constant(agent.SIGN_BIT) + emit(agent.BIT_XOR))

    def is_constant(self, node: Node) -> bool:
        if node.operator != "atom" or node.text.startswith("$"):
            return False
        symbol = gdb.lookup_symbol(node.text)[0]
        return bool(re.match(r"[\d.']|(true|false|nullptr)$", node.text)
                    or (symbol and symbol.addr_class in (gdb.SYMBOL_LOC_CONST, gdb.SYMBOL_LOC_CONST_BYTES)))

    def compile_number(self, node: Node) -> Number:
        operator, operands = node.operator, node.operands
        if self.is_constant(node):
            return make_constant(gdb.parse_and_eval(node.text))
        if operator in COMPARISONS:
            return self.compile_comparison(operator, *map(self.compile_number, operands))
        if operator in ARITHMETIC and len(operands) == 2:
            return self.compile_arithmetic(operator, *map(self.compile_number, operands))
        if operator in ("-", "+"):
            number = self.compile_number(operands[0])
            return self.negate(number) if operator == "-" else number
        if operator == "(" and operands[0].text.startswith(FUNCTION_PREFIX) and len(operands) == 2:
            return self.compile_function(operands[0].text[len(FUNCTION_PREFIX):], self.compile_number(operands[1]))
        if operator == "(" and self.is_fortran and operands[0].text == "mod" and len(operands) == 3:
            return self.compile_arithmetic("%", *map(self.compile_number, operands[1:]))
        return self.load_object(node)

    def compile_test(self, node: Node, default: bool) -> Code:
        """Returns code that gives 0 or 1. A part that cannot be compiled gives `default`."""
        if node.operator == "!":
            return self.compile_test(node.operands[0], not default) + emit(agent.LOG_NOT)
        if node.operator in ("&&", "||"):
            left, right = (self.compile_test(operand, default) for operand in node.operands)
            if node.operator == "&&":
                return agent.select_value(left, right, push_constant(0))
            return agent.select_value(left, push_constant(1), right)
        try:
            number = self.compile_number(node)
            if node.operator in COMPARISONS:
                return number.code
            return self.compile_comparison("!=", number, number._replace(code=push_constant(0))).code
        except (Unsupported, gdb.error, RuntimeError, KeyError, IndexError) as error:
            self.omissions.append(str(error))
            return push_constant(default)


def install_filter(pc: int, code: Code) -> None:
    """It takes effect when gdb next inserts its breakpoint at `pc`, which is after this hit."""
    send_inspection_request("set-condition", pc=pc, bytecode=agent.assemble(code))


def compile_condition(condition: str, pc: int, is_fortran: bool) -> str:
    """Installs a filter at `pc`, which is the current instruction. Returns why it is incomplete, or ""."""
    compiler = Compiler(pc, is_fortran)
    try:
        install_filter(pc, compiler.compile_test(parse_expression(condition, is_fortran), True))
    except Unsupported as error:
        return str(error)
    return compiler.omissions[0] if compiler.omissions else ""
