"""`mpi array`: summarises an array of numbers, and saves it in NumPy's format."""
import contextlib
import functools
import itertools
import math
import operator
import os
import re
import struct
from typing import Any, Dict, Iterator, List, NamedTuple, Optional, Tuple

from rrmpi_remote import gdb, is_in_fortran, resolve_reference, send_request

CHUNK_SIZE = 1 << 18  # elements
NPY_MAGIC, NPY_ALIGNMENT = b"\x93NUMPY\x01\x00", 64
FORMATS = {"i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q", "f4": "f", "f8": "d",
           "c8": "f", "c16": "d"}
CONTAINERS = {r"std::vector<(?!bool,)": ("_M_impl", "_M_start"), r"std::array<": ("_M_elems",),
              r"std::valarray<": ("_M_data",)}


class Dimension(NamedTuple):
    lower: int
    extent: int
    stride: int  # bytes


class Array(NamedTuple):
    """The dimension whose index varies slowest is first. `value` is used only if there is no address."""
    address: Optional[int]
    element_type: Any
    dimensions: List[Dimension]
    value: Any = None


def is_signed_type(integer_type: Any) -> bool:
    return int(gdb.Value(-1).cast(integer_type)) < 0


def find_container_member(container_type: Any) -> Tuple[str, ...]:
    """Returns the nested members that have or point to a libstdc++ container's elements, or ()."""
    return next((members for pattern, members in CONTAINERS.items() if re.match(pattern, container_type.tag or "")), ())


def locate_repeated(first: Any, count: int) -> Array:
    if first.address is None or count < 0:
        raise gdb.GdbError(f"The length is {count}." if count < 0 else "Only a value in memory can have a length.")
    array = locate_elements(first)
    if array.address != int(first.address):
        raise gdb.GdbError("Its rows are not contiguous in memory. Name one of them.")
    return array._replace(dimensions=[Dimension(0, count, first.type.sizeof), *array.dimensions])


def locate_elements(value: Any) -> Array:
    """A scalar is an array with no dimensions."""
    value_type = value.type.strip_typedefs()
    members = find_container_member(value_type)
    if members:
        data = functools.reduce(operator.getitem, members, value)
        if data.type.strip_typedefs().code == gdb.TYPE_CODE_ARRAY:
            return locate_elements(data)
        count = value["_M_size"] if members == ("_M_data",) else value["_M_impl"]["_M_finish"] - data
        return locate_repeated(data.dereference(), int(count)) if count else Array(0, value_type, [Dimension(0, 0, 0)])
    if value_type.code != gdb.TYPE_CODE_ARRAY:
        return Array(None if value.address is None else int(value.address), value_type, [], value)
    lower, upper = value_type.range()
    if upper < lower:
        return Array(0, value_type.target(), [Dimension(lower, 0, 0)])
    first = locate_elements(value[lower])
    second = locate_elements(value[min(lower + 1, upper)])
    if find_container_member(value_type.target().strip_typedefs()) and first.address != int(value[lower].address):
        raise gdb.GdbError("Its rows are not contiguous in memory. Name one of them.")
    stride = (second.address or 0) - (first.address or 0) or first.element_type.sizeof
    return first._replace(dimensions=[Dimension(lower, upper - lower + 1, stride), *first.dimensions], value=value)


def locate_array(expression: str) -> Array:
    """gdb would copy the elements of START@LENGTH, and limits their size."""
    match = re.fullmatch(r"([^@]+)@([^@]+)", expression)
    if match and match[1].count("(") == match[1].count(")"):
        first = resolve_reference(gdb.parse_and_eval(match[1]))
        is_pointer = first.type.strip_typedefs().code == gdb.TYPE_CODE_PTR
        return locate_repeated(first.dereference() if is_pointer else first, int(gdb.parse_and_eval(match[2])))
    value = resolve_reference(gdb.parse_and_eval(expression))
    if value.address is None and value.is_optimized_out:  # the second test would read all of an array
        raise gdb.GdbError(f"{expression} is optimized out here.")
    array = locate_elements(value)
    if array.address == 0 and array.dimensions and array.dimensions[0].extent:
        raise gdb.GdbError(f"{expression} is not allocated.")
    if array.dimensions:
        return array
    if array.element_type.code == gdb.TYPE_CODE_PTR:
        raise gdb.GdbError(f"{expression} is a pointer. Give its length, as in 'mpi array {expression}@100'.")
    raise gdb.GdbError(f"{expression} is not an array: its type is {value.type}.")


def get_numpy_type(element_type: Any) -> str:
    code, kind = element_type.code, ""
    if code in (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_ENUM):
        kind = "i" if is_signed_type(element_type) else "u"
    elif code == gdb.TYPE_CODE_COMPLEX or re.fullmatch(r"std::complex<(float|double)>", element_type.tag or ""):
        kind = "c"
    elif code == gdb.TYPE_CODE_FLT:
        kind = "f"
    if f"{kind}{element_type.sizeof}" not in FORMATS:
        raise gdb.GdbError(f"Its elements are {element_type}, not integers or single or double precision numbers.")
    return f"{kind}{element_type.sizeof}"


def read_chunks(array: Array, numpy_type: str) -> Iterator[bytes]:
    """Yields the elements in the order of `dimensions`."""
    size = array.element_type.sizeof
    if array.address is None:
        convert = float if numpy_type[0] == "f" else int
        for indices in itertools.product(*(range(lower, lower + extent) for lower, extent, _ in array.dimensions)):
            yield struct.pack(FORMATS[numpy_type], convert(functools.reduce(operator.getitem, indices, array.value)))
        return
    *outer, (_, count, stride) = array.dimensions
    while outer and outer[-1].stride == count * stride:
        count *= outer.pop().extent
    chunk_size = max(CHUNK_SIZE * size // abs(stride), 1)
    for offsets in itertools.product(*([index * step for index in range(extent)] for _, extent, step in outer)):
        for start in range(0, count, chunk_size):
            starts = range(start * stride, min(start + chunk_size, count) * stride, stride)
            lowest = min(starts[0], starts[-1])
            data = bytes(gdb.selected_inferior().read_memory(array.address + sum(offsets) + lowest,
                                                             abs(starts[-1] - starts[0]) + size))
            yield data if stride == size else b"".join(data[i - lowest:i - lowest + size] for i in starts)


class Statistics:
    """The extremes, each with its flat index, ignore NaNs. A complex number counts as its magnitude."""

    def __init__(self) -> None:
        self.count = self.nan_count = self.first_nan_index = 0
        self.extremes: Dict[str, Tuple[float, int]] = {}

    def add_chunk(self, data: bytes, numpy_type: str) -> None:
        values: List[float] = list(struct.unpack(
            f"{len(data) // struct.calcsize(FORMATS[numpy_type])}{FORMATS[numpy_type]}", data))
        if numpy_type[0] == "c":
            values = [math.hypot(x, y) if x == x and y == y else math.nan for x, y in zip(values[::2], values[1::2])]
        numbers = [value for value in values if value == value]
        if len(numbers) < len(values) and not self.nan_count:
            self.first_nan_index = self.count + next(index for index, value in enumerate(values) if value != value)
        for name, select in (("min", min), ("max", max)) if numbers else ():
            extreme, previous = select(numbers), self.extremes.get(name)
            if not previous or select(previous[0], extreme) != previous[0]:
                self.extremes[name] = extreme, self.count + values.index(extreme)
        self.nan_count += len(values) - len(numbers)
        self.count += len(values)


def format_index(array: Array, flat_index: int, is_fortran: bool) -> str:
    indices = []
    for dimension in reversed(array.dimensions):
        flat_index, index = divmod(flat_index, dimension.extent)
        indices.append(dimension.lower + index)
    return f"({','.join(map(str, indices))})" if is_fortran else "".join(f"[{index}]" for index in indices[::-1])


def format_summary(array: Array, statistics: Statistics, numpy_type: str, is_fortran: bool) -> str:
    dimensions = array.dimensions[::-1 if is_fortran else 1]
    lines = [f"shape {' x '.join(str(dimension.extent) for dimension in dimensions)}, {array.element_type}"]
    if is_fortran and any(dimension.lower != 1 for dimension in dimensions):
        lines[0] += f", bounds ({','.join(f'{lower}:{lower + extent - 1}' for lower, extent, _ in dimensions)})"
    for name, (value, index) in statistics.extremes.items():
        text = f"{value:.9g}" if numpy_type in ("f4", "c8") else repr(value)
        label = name + " magnitude" * (numpy_type[0] == "c")
        lines.append(f"{label} {text} at {format_index(array, index, is_fortran)}")
    if numpy_type[0] in "fc":
        first = f", first at {format_index(array, statistics.first_nan_index, is_fortran)}"
        lines.append(f"NaN count {statistics.nan_count}{first if statistics.nan_count else ''}")
    return "\n".join(lines) + "\n"


def format_npy_header(array: Array, numpy_type: str, is_fortran: bool) -> bytes:
    shape = tuple(dimension.extent for dimension in array.dimensions[::-1 if is_fortran else 1])
    header = repr({"descr": f"<{numpy_type}", "fortran_order": is_fortran, "shape": shape})
    header += " " * (-(len(NPY_MAGIC) + 3 + len(header)) % NPY_ALIGNMENT) + "\n"
    return NPY_MAGIC + struct.pack("<H", len(header)) + header.encode()


def show_progress(text: str) -> None:
    if os.isatty(2):
        os.write(2, f"\033[K{text}\r".encode())


def scan_array(array: Array, path: str) -> None:
    """A failed or interrupted export leaves any previous file at `path` as it was."""
    count = functools.reduce(operator.mul, (dimension.extent for dimension in array.dimensions))
    if not count:
        raise gdb.GdbError("The array has no elements.")
    numpy_type, statistics = get_numpy_type(array.element_type), Statistics()
    is_fortran = is_in_fortran()
    temporary_path = f"{path}.{os.getpid()}"
    try:
        with open(temporary_path if path else os.devnull, "xb" if path else "wb") as file:
            file.write(format_npy_header(array, numpy_type, is_fortran))
            for data in read_chunks(array, numpy_type):
                file.write(data)
                statistics.add_chunk(data, numpy_type)
                if count > CHUNK_SIZE:
                    show_progress(f"Read {100 * statistics.count // count}% of the array. Ctrl-C stops.")
        if path:
            os.replace(temporary_path, path)
    except OSError as error:
        raise gdb.GdbError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if count > CHUNK_SIZE:
            show_progress("")
        if path:
            with contextlib.suppress(OSError):
                os.unlink(temporary_path)
    gdb.write(format_summary(array, statistics, numpy_type, is_fortran) + (f"Saved to {path}.\n" if path else ""))


def summarize_array(operands: str) -> None:
    if not operands:
        raise gdb.GdbError("Usage: mpi array EXPRESSION [FILE.npy]")
    match = re.fullmatch(r"""(.*?\S)\s+(?:"([^"]+\.npy)"|'([^']+\.npy)'|(\S+\.npy))""", operands, re.IGNORECASE)
    path = os.path.expanduser(match[match.lastindex or 0]) if match else ""
    if "{rank}" in path:
        path = path.replace("{rank}", str(send_request("arrived", False)["rank"]))
    size_limit = gdb.parameter("max-value-size")
    gdb.execute("set max-value-size unlimited")
    try:
        scan_array(locate_array(match[1] if match else operands), path)
    finally:
        gdb.execute(f"set max-value-size {size_limit or 'unlimited'}")
