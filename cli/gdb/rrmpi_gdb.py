"""The `mpi` commands. They are implemented by rrmpi, which is gdb's remote target."""
import contextlib
import os
import re
import sys

sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
sys.dont_write_bytecode = True
from rrmpi_all import move_to_cut, run_on_all_ranks  # noqa: E402
from rrmpi_array import summarize_array  # noqa: E402
from rrmpi_remote import (Command, execute_quietly, gdb, perform_move, resolve_reference, send_request,  # noqa: E402
                          show_location)

HELP = {
    "where": "Show the rank, and the MPI call that it is at, in or after.",
    "log": "List the rank's MPI calls around this one.\nUsage: mpi log [LINES]",
    "next": "Go to the rank's next MPI call.\nUsage: mpi next [COUNT]",
    "prev": "Go to the rank's previous MPI call.\nUsage: mpi prev [COUNT]",
    "goto": "Go to one of the rank's MPI calls.\nUsage: mpi goto CALL",
    "rank": "Go to the start of a rank, to one of its calls, or to where it is at this moment.\n"
            "Usage: mpi rank RANK [CALL|now]",
    "all": "Run a command on every rank at this moment, and merge equal answers.\nUsage: mpi all COMMAND",
    "array": "Show an array's shape, extremes and NaNs, or save it for NumPy.\nUsage: mpi array EXPRESSION [FILE.npy]",
    "sender": "Go to the send that this call received.\nUsage: mpi sender [RANK]",
    "receiver": "Go to the receive that this call's message reached.\nUsage: mpi receiver [RANK]",
    "back": "Return to where the last mpi command moved from.",
    "origin": "Go to the line that computed a value, on whichever rank.\n"
              "Usage: mpi origin [--rank RANK] EXPRESSION",
}
CHECKPOINT_COMMANDS = {
    "checkpoint": ("checkpoint", "Remember this position, for 'restart'."),
    "restart": ("restart", "Go to a checkpoint, on whichever rank.\nUsage: restart NUMBER"),
    "info checkpoints": ("checkpoints", "List the checkpoints."),
    "delete checkpoint": ("delete-checkpoint", "Delete a checkpoint.\nUsage: delete checkpoint NUMBER"),
}
REVERSE_STEPS = [f"reverse-{motion}" for motion in ("finish", "next", "nexti", "step", "stepi")]


def get_memory_range(operands: str) -> str:
    """Returns the address and size of the expression, and the rank if one is chosen."""
    option = re.match(r"\s*--rank[\s=]+([0-9]{1,9})\s", operands, re.IGNORECASE)
    expression = operands[option.end():] if option else operands
    if not expression.strip():
        raise gdb.GdbError("Usage: mpi origin [--rank RANK] EXPRESSION")
    value = resolve_reference(gdb.parse_and_eval(expression))
    if value.address is None:
        raise gdb.GdbError(f"{expression} is not in memory here. Name a variable or an element.")
    return f"{int(value.address)} {value.type.sizeof} {option[1] if option else ''}"


def run_command(arguments: str) -> None:
    name, *rest = arguments.split(maxsplit=1) or ["where"]
    name, operands = name.lower(), "".join(rest)
    if name in ("all", "array"):
        (run_on_all_ranks if name == "all" else summarize_array)(operands.strip())
        return
    match = re.fullmatch(r"([0-9]{1,9})\s+now\s*", operands, re.IGNORECASE)
    if name == "rank" and match:
        show_location(move_to_cut(int(match[1])))
        return
    reply = send_request(f"{name} {get_memory_range(operands) if name == 'origin' else operands}")
    if reply["resume"]:
        perform_move(reply["resume"])
        show_location(send_request("arrived"))
    elif name == "where":
        show_location(reply)


def connect_to_server(port: str) -> None:
    if not port.isdigit():
        raise gdb.GdbError("Usage: rrmpi-connect PORT")
    execute_quietly(f"target extended-remote 127.0.0.1:{port}")
    run_command("where")


def define_subcommand(name: str) -> None:
    Command(f"mpi {name}", HELP[name], lambda operands: run_command(f"{name} {operands}"),
            gdb.COMPLETE_EXPRESSION if name in ("origin", "array") else gdb.COMPLETE_NONE)


def define_checkpoint_command(name: str, request: str, text: str) -> None:
    def run_request(operands: str) -> None:
        expects_number = "NUMBER" in text
        if operands.strip().isdigit() != expects_number or (operands and not expects_number):
            raise gdb.GdbError(f"Usage: {name}{' NUMBER' * expects_number}")
        run_command(f"{request} {operands}")

    Command(name, text, run_request)


def report_thread(_: str) -> None:
    """The protocol's reverse step does not name a thread."""
    if gdb.selected_thread():
        send_request(f"thread {gdb.selected_thread().ptid[1]}")


def report_breakpoints(_: str) -> None:
    """With none, not even a pending one, gdb need not stop each time that a library is loaded."""
    if not gdb.breakpoints() and not gdb.convenience_variable("_rrmpi_moving") and gdb.selected_thread() \
            and not gdb.parameter("stop-on-solib-events"):
        with contextlib.suppress(gdb.error):
            gdb.execute("monitor no-breakpoints", to_string=True)


def install_commands() -> None:
    Command("mpi", "Move among a recorded job's ranks and MPI calls.", run_command,
            prefix=True)
    for name in HELP:
        define_subcommand(name)
    Command("rrmpi-connect", "Connect to 'rrmpi replay --serve'.\nUsage: rrmpi-connect PORT",
            connect_to_server)
    for name, (request, text) in CHECKPOINT_COMMANDS.items():
        define_checkpoint_command(name, request, text)
    Command("rrmpi-select-thread", "Tell rrmpi which thread to step backwards.", report_thread)
    for name in REVERSE_STEPS:
        gdb.execute(f"define hook-{name}\nrrmpi-select-thread\nend")
    Command("rrmpi-report-breakpoints", "Tell rrmpi if there are no breakpoints.", report_breakpoints)
    gdb.execute("define hook-continue\nrrmpi-report-breakpoints\nend")
    # A called function that crashes or communicates must not leave its frames behind.
    gdb.execute("set unwindonsignal on", to_string=True)
    # Reading files through rr is unreliable, and a restart replays up to the program's start.
    gdb.execute("set sysroot /")
    gdb.execute("set remotetimeout 10000")


install_commands()
