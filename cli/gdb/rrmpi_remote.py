"""Sends requests to rrmpi, which is gdb's remote target, and shows where a move has stopped."""
import contextlib
import importlib
import json
import linecache
import os
import re
import tempfile
from typing import Any, Callable, Iterator

gdb: Any = importlib.import_module("gdb")


def replace_newlines(path: str) -> str:
    """Replaces newlines in `path`, since gdb would run the rest as another command."""
    return path.replace("\n", "?")


def send_request(request: str, prints_lines: bool = True) -> Any:
    """Prints the text of the reply that mpi_commands.h describes, and returns the reply."""
    try:
        reply = json.loads(gdb.execute(f"monitor {request}", to_string=True))
    except (gdb.error, ValueError):
        raise gdb.GdbError("gdb is not connected to 'rrmpi replay'.") from None
    gdb.execute(f"set prompt (rank {reply['rank']:d})\\040")
    if reply["root"] and reply["root"] != gdb.parameter("sysroot"):
        execute_quietly(f"set solib-search-path {replace_newlines(reply['libraries'])}")
        execute_quietly(f"set sysroot {replace_newlines(reply['root'])}")
    if reply["sources"]:
        directory = re.sub(r"(\W)", r"\\\1", replace_newlines(reply["sources"]))
        execute_quietly(f"set substitute-path / {directory}")
    for line in reply["lines"] if prints_lines else []:
        gdb.write(line + "\n")
    if reply["error"]:
        raise gdb.GdbError(reply["error"])
    return reply


def send_inspection_request(name: str, **fields: object) -> Any:
    """Sends one of the requests in inspection.c."""
    return send_request(json.dumps({"name": name, **fields}))


@contextlib.contextmanager
def filter_output(pattern: bytes, descriptor: int) -> Iterator[None]:
    """Removes `pattern` from what gdb writes directly to `descriptor`, which no setting does."""
    with tempfile.TemporaryFile() as captured, open(os.dup(descriptor), "wb") as original:
        gdb.flush()
        os.dup2(captured.fileno(), descriptor)
        try:
            yield
        finally:
            gdb.flush()
            os.dup2(original.fileno(), descriptor)
            captured.seek(0)
            original.write(re.sub(pattern, b"", captured.read()))


def execute_quietly(command: str) -> None:
    if int(gdb.VERSION.split(".")[0]) >= 12:
        command = f"with suppress-cli-notifications on -- {command}"
    # The BFD warning concerns rr's code page.
    with filter_output(rb"\n(Thread .*|Program) stopped\.\n", 1), \
            filter_output(rb"BFD: warning: system-supplied DSO .*\n", 2):
        gdb.execute(f"with confirm off -- with pagination off -- {command}", to_string=True)


def perform_move(command: str) -> None:
    """Runs `command` with breakpoints disabled, so that a move triggers none of their commands."""
    enabled = [point for point in gdb.breakpoints() if point.enabled]
    for point in enabled:
        point.enabled = False
    gdb.set_convenience_variable("_rrmpi_moving", 1)
    try:
        execute_quietly(command)
    finally:
        gdb.set_convenience_variable("_rrmpi_moving", None)
        for point in enabled:
            if point.is_valid():
                point.enabled = True


def select_frame(predicate: Callable[[Any], bool]) -> Any:
    frame = gdb.newest_frame()
    while frame and not predicate(frame):
        frame = frame.older()
    (frame or gdb.newest_frame()).select()
    return gdb.selected_frame()


def resolve_reference(value: Any) -> Any:
    is_reference = value.type.strip_typedefs().code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
    return value.referenced_value() if is_reference else value


def is_in_fortran() -> bool:
    gdb.selected_frame()  # gdb updates its language only when the frame is first used
    return "fortran" in gdb.execute("show language", to_string=True)


def has_source(frame: Any) -> bool:
    table = frame.find_sal().symtab
    return bool(table and os.path.exists(table.fullname()))


def is_in_program(frame: Any) -> bool:
    """Excludes the shim, and the inline functions of system headers."""
    library = os.path.basename(gdb.solib_name(frame.pc()) or "")
    return (has_source(frame) and not library.startswith("librr")
            and not frame.find_sal().symtab.fullname().startswith("/usr/include/"))


def show_store(rank: int, frame: Any) -> None:
    """A watchpoint stops after the store, which is often on the next line."""
    location = gdb.find_pc_line(frame.pc() - 1)
    if not location.symtab:
        gdb.write(f"Rank {rank} wrote it in {frame.name() or 'code with no symbols'}.\n")
        return
    path = location.symtab.fullname()
    gdb.write(f"Rank {rank} wrote it at {os.path.basename(path)}:{location.line}:\n"
              f"{location.line}\t{linecache.getline(path, location.line).rstrip()}\n"
              "It has stopped just after that store:\n")


def show_location(reply: Any) -> None:
    if not gdb.selected_thread():
        return
    if reply["printed"]:
        frame = select_frame(is_in_program)
    elif reply["frame"]:
        frame = select_frame(lambda frame: bool(frame.pc() == reply["frame"]))
    else:
        frame = select_frame(has_source) if reply["stored"] else gdb.selected_frame()
    if reply["stored"]:
        show_store(reply["rank"], frame)
    gdb.execute("frame")


class Command(gdb.Command):  # type: ignore[misc]
    def __init__(self, name: str, text: str, action: Callable[[str], object],
                 completer: int = gdb.COMPLETE_NONE, prefix: bool = False) -> None:
        self.__doc__ = text
        self.action = action
        super().__init__(name, gdb.COMMAND_RUNNING, completer, prefix)

    def invoke(self, argument: str, from_tty: bool) -> None:
        try:
            self.action(argument)
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None
