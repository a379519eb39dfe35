"""gdb's side of `rrmpi print`, for one rank. gdb has loaded rrmpi_gdb.py, and is connected.

It writes a JSON object on each line, with one of these keys:
  values      the strings of one hit
  warning     shown once for all ranks
  skipped     some hits are unknown
  unresolved  this rank never loaded the location
  error       the request is wrong, so the command ends
  failure     the replay ended early; worker.c writes this one, with the end of gdb's output
  end         the replay is complete
"""
import json
import math
import os
import re
from collections import Counter
from typing import Any, Callable, Dict, List, Optional, Set

from rrmpi_bytecode import push_constant
from rrmpi_condition import FUNCTION_PREFIX, compile_condition, install_filter
from rrmpi_remote import gdb, is_in_fortran, resolve_reference

SLOW_MISS_COUNT = 64
FUNCTIONS: Dict[str, Callable[[Any], Any]] = {
    "isnan": lambda value: math.isnan(float(value + 0.0)), "isinf": lambda value: math.isinf(float(value + 0.0)),
    "isfinite": lambda value: math.isfinite(float(value + 0.0)), "abs": lambda value: -value if value < 0 else +value}
FUNCTION_CALL = re.compile(
    r""""(?:\\.|[^"])*"|(?<![\w$%:])(?<!->)(?:std::)?(?:(?:is|ieee_is_)(nan|finite|inf)|f?abs|fabsf)(?=\s*\()""")
# gdb reports these before it reads anything from the program.
PARSE_ERROR = re.compile(r"No symbol|A syntax error|Invalid (number|character)|Unterminated|Unmatched|Junk after"
                         r"|There is no member|Type .* has no component|No type")
UNAVAILABLE_ERROR = re.compile("optimized out|Location address is not set")
FLUSH_COMMAND = "maintenance flush register-cache" if int(gdb.VERSION.split(".")[0]) >= 11 else "flushregs"


class RequestError(Exception):
    pass


class BuiltinFunction(gdb.Function):  # type: ignore[misc]
    """Replaces a function that is a macro or an intrinsic, and so cannot be called."""

    def __init__(self, name: str) -> None:
        super().__init__(FUNCTION_PREFIX[1:] + name)
        self.function = FUNCTIONS[name]

    def invoke(self, value: Any) -> Any:
        result = self.function(resolve_reference(value))
        return int(result) if isinstance(result, bool) else result


def replace_builtin_calls(text: str, is_fortran: bool) -> str:
    def replace_call(match: Any) -> str:
        is_member = not is_fortran and text[:match.start()].endswith(".")
        if match[0].startswith('"') or is_member:
            return str(match[0])
        return FUNCTION_PREFIX + (f"is{match[1].lower()}" if match[1] else "abs")

    return re.sub(FUNCTION_CALL.pattern, replace_call, text, flags=re.IGNORECASE if is_fortran else 0)


def describe_frame(frame: Any) -> str:
    location = frame.find_sal()
    if location.symtab:
        return f"{os.path.basename(location.symtab.filename)}:{location.line}"
    return f"{frame.name() or hex(frame.pc())}, which has no debug information (build with -g)"


def run_to_next_hit(pc: int) -> bool:
    """If it returns false, gdb learns of another stop when it resumes."""
    request = json.dumps({"name": "next-hit", "pc": pc})
    if not json.loads(gdb.execute(f"monitor {request}", to_string=True))["result"]:
        return False
    gdb.execute(FLUSH_COMMAND, to_string=True)
    return True


def describe_unavailable(condition: str) -> str:
    """Names the variables of `condition` that have no value at the current instruction."""
    def is_unavailable(name: str) -> bool:
        try:
            return bool(gdb.parse_and_eval(name).is_optimized_out)
        except gdb.error as error:
            return bool(UNAVAILABLE_ERROR.search(str(error)))

    names = filter(is_unavailable, dict.fromkeys(re.findall(r"(?<![\w.%>$])[A-Za-z_]\w*", condition)))
    return (f"the compiler has optimized out {', '.join(names) or 'a variable'} there. "
            "Use other variables or another line, or build that file with -Og.")


class Printer:
    def __init__(self, request: Any) -> None:
        self.output = open(request["fd"], "w", buffering=1)
        self.location: str = request["location"].strip()
        self.condition: Optional[str] = request["condition"]
        self.expressions: List[str] = request["expressions"]
        self.languages: Dict[int, bool] = {}  # whether each address is in Fortran
        self.miss_counts: Dict[int, int] = Counter()
        self.omissions: Dict[int, str] = {}
        self.reports: Set[str] = set()
        self.is_evaluating = False
        self.error: Optional[BaseException] = None

    def send_record(self, key: str, value: object) -> None:
        self.output.write(json.dumps({key: value}) + "\n")

    def evaluate(self, text: str, is_fortran: bool) -> Any:
        try:
            value = gdb.parse_and_eval(replace_builtin_calls(text, is_fortran))
            if value.type.code == gdb.TYPE_CODE_FUNC:  # the C library has functions named step, time and index
                raise gdb.error("No symbol of this name is a variable there.")
            return value
        except gdb.error as error:
            if PARSE_ERROR.match(str(error)) or "unknown type" in str(error):
                raise RequestError(f"cannot evaluate '{text}' at {describe_frame(gdb.selected_frame())}: {error}")
            raise

    def format_value(self, text: str, is_fortran: bool) -> str:
        try:
            return str(resolve_reference(self.evaluate(text, is_fortran))).encode(errors="replace").decode()
        except gdb.error as error:
            return f"<error: {error}>"

    def test_condition(self, pc: int, is_fortran: bool) -> bool:
        try:
            return not self.condition or bool(self.evaluate(self.condition, is_fortran) != 0)
        except gdb.error as error:
            is_permanent = UNAVAILABLE_ERROR.search(str(error))
            source_location = describe_frame(gdb.selected_frame())
            if source_location not in self.reports:
                self.reports.add(source_location)
                reason = describe_unavailable(self.condition or "") if is_permanent else error
                self.send_record("skipped", f"hits at {source_location} are left out, "
                                            f"where the condition fails: {reason}")
            if is_permanent:
                install_filter(pc, push_constant(0))
                self.omissions[pc] = ""
            return False

    def count_miss(self, pc: int, is_fortran: bool) -> None:
        """A part of the condition may become compilable later, for instance once a pointer is set."""
        self.miss_counts[pc] += 1
        count = self.miss_counts[pc]
        if self.omissions.get(pc) != "" and count & (count - 1) == 0:
            condition = replace_builtin_calls(self.condition or "", is_fortran)
            self.omissions[pc] = compile_condition(condition, pc, is_fortran)
        if count == SLOW_MISS_COUNT and self.omissions[pc]:
            self.send_record("warning", "this is slow: the replay stops to let gdb evaluate the condition, "
                                        f"because {self.omissions[pc].rstrip('.')}.")

    def handle_hit(self) -> None:
        pc = gdb.newest_frame().pc()
        if pc not in self.languages:
            self.languages[pc] = is_in_fortran()
        is_fortran = self.languages[pc]
        while True:
            if self.test_condition(pc, is_fortran):
                self.send_record("values", [self.format_value(text, is_fortran) for text in self.expressions])
            else:
                self.count_miss(pc, is_fortran)
            if not run_to_next_hit(pc):
                return

    def handle_end(self) -> None:
        """Uses the innermost frame that has all of the names."""
        frame, errors = gdb.newest_frame(), []
        while frame:
            frame.select()
            try:
                if is_user_frame(frame) or not frame.older():
                    is_fortran = is_in_fortran()
                    if self.test_condition(frame.pc(), is_fortran):
                        self.send_record("values", [self.format_value(text, is_fortran) for text in self.expressions])
                    return
            except RequestError as error:
                errors.append(error)
            frame = frame.older()
        raise errors[0]


def is_user_frame(frame: Any) -> bool:
    """The C library may have debug information, with local variables of any name."""
    library = os.path.basename(gdb.solib_name(frame.pc()) or "")
    return bool(frame.find_sal().symtab) and not re.match(r"librr|libc\.|libc-|libpthread|ld-", library)


class Callback(gdb.Breakpoint):  # type: ignore[misc]
    """Stops the replay only if `action` raises an exception."""

    def __init__(self, location: str, printer: Printer, action: Callable[[], None]) -> None:
        super().__init__(location)
        self.printer, self.action = printer, action

    def stop(self) -> bool:
        if self.printer.is_evaluating:  # a called function has reached the breakpoint
            return False
        self.printer.is_evaluating = True
        try:
            self.action()
        except Exception as error:
            self.printer.error = error
        self.printer.is_evaluating = False
        return self.printer.error is not None


def explain_unresolved(location: str) -> str:
    reason = ""
    try:
        gdb.decode_line(location)
    except gdb.error as error:
        reason = f" {error}"
    has_symbols = gdb.lookup_global_symbol("main") is not None
    return f"there is no code at '{location}'.{reason}" + (
        "" if has_symbols else " The program has no debug information: build it with -g.")


def run_request(printer: Printer) -> None:
    for setting in ("handle all nostop noprint pass", "handle SIGINT nostop noprint pass", "handle SIGKILL stop",
                    "set print thread-events off", "set print frame-arguments none", "set breakpoint pending on",
                    "set max-value-size unlimited", "set stack-cache off"):
        gdb.execute(setting, to_string=True)
    for name in FUNCTIONS:
        BuiltinFunction(name)
    stops: List[Any] = []
    gdb.events.stop.connect(stops.append)
    breakpoint = None
    if re.search(r"\s(if|thread|task)\b[\s(]", printer.location):
        raise RequestError("--at takes only a location. Give a condition with --if.")
    if printer.location.lower() != "end":
        try:
            breakpoint = Callback(printer.location, printer, printer.handle_hit)
        except (gdb.error, RuntimeError) as error:
            raise RequestError(f"'{printer.location}' is not a location: {error}")

        def handle_program_start() -> None:
            # rr has found libthread_db's symbols by now, but would ask again for each library.
            gdb.execute("set remote symbol-lookup-packet off", to_string=True)
            if breakpoint and breakpoint.pending:
                printer.send_record("warning", explain_unresolved(printer.location)
                                    + " The replay continues, in case a library that is loaded later has it.")

        Callback("__libc_start_main", printer, handle_program_start)
    gdb.execute("continue")
    if printer.error:
        raise printer.error
    if not gdb.selected_thread() or not stops or getattr(stops[-1], "stop_signal", "") != "SIGKILL":
        raise RuntimeError("the replay stopped early. 'rrmpi verify' shows whether it diverges.")
    if not breakpoint:
        printer.handle_end()
    elif breakpoint.pending and not printer.languages:
        printer.send_record("unresolved", explain_unresolved(printer.location))
    printer.send_record("end", True)


def main() -> None:
    printer = Printer(json.loads(os.environ["_RRMPI_PRINT_REQUEST"]))
    try:
        run_request(printer)
    except RequestError as error:
        printer.send_record("error", str(error))
    except Exception as error:
        gdb.write(f"{error}\n")
        gdb.execute("quit 1")


main()
