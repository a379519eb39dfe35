"""Reverse execution, checkpoints, interrupts and function calls under gdb."""
import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from debugging import get_line_pattern, get_location, run_gdb_steps
from harness import FULL, RRMPI, TEST_DIRECTORY, TIMEOUT, choose_by_mode, compile_program
from test_gdb import read_until, record_once, start_server  # noqa: F401

PHASES = "reverse/phases.c"


def record_phases(sandbox, mpi, *arguments):
    return sandbox.record(mpi, 1, mpi.build(PHASES), *arguments, status=None)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", range(choose_by_mode(1, 5)))
@pytest.mark.parametrize("name, flags, call_count", [
    ("serial.c", ["-O1"], choose_by_mode(2, 4)),
    ("serial.f90", ["-O1"], choose_by_mode(2, 3)),
    ("threads.c", ["-O2", "-pthread"], choose_by_mode(3, 6)),
    *[("serial.c", ["-no-pie"], 4)] * FULL,
])
def test_random_moves_match_forward_replay(sandbox, mpi, name, flags, call_count, seed):
    move_count = choose_by_mode(12, 100)
    job = sandbox.record(mpi, 1, mpi.build(f"reverse/{name}", *flags))
    run_gdb_steps(job, 0, f"source {TEST_DIRECTORY}/programs/reverse/random_moves.py",
                  (f"python check_random_moves({seed}, {call_count}, {move_count})", f"{move_count} moves among"))


def test_reverse_through_hot_loop(sandbox, mpi):
    """With a stop for each of a million iterations, this would exceed its timeout."""
    loop = get_location(PHASES, "sum += i")
    run_gdb_steps(
        record_phases(sandbox, mpi, 1000), 0,
        ("continue", "SIGSEGV"),
        ("checkpoint", "Checkpoint 1"),
        f"tbreak {loop}", "reverse-continue", ("print i", "= 999999\n"),
        "reverse-next", "reverse-next", ("print i", "= 999998\n"),
        f"tbreak {loop} if i % 1000 == 5 && sum < 1000000", "reverse-continue", ("print i", "= 1005\n"),
        f"tbreak {loop} if i == 900000", "continue", ("print sum", "= 404999550000\n"),
        ("reverse-finish", get_line_pattern(PHASES, "add_numbers();")),
        ("restart 2", "There is no checkpoint 2"),
        ("restart 1", get_line_pattern(PHASES, "return *(volatile")),
        "watch sum", ("reverse-continue", "Old value = 499999500000", "New value = 499998500001"), "delete",
        "watch setting", ("reverse-continue", "New value = 0", get_line_pattern(PHASES, "setting = 7")), "delete",
        "watch system_info.totalram", ("reverse-continue", "Old value = 1\n", get_line_pattern(PHASES, "overwrites")),
        "delete", "rwatch text[40]", ("reverse-continue", "Value = 0", get_line_pattern(PHASES, "rep movsb")),
        "delete", ("info checkpoints", "Checkpoint 1: rank 0"),
        "delete checkpoint 1", ("info checkpoints", "No checkpoints"))


def test_reverse_through_loop_that_signals_interrupt(sandbox, mpi):
    """The loop's short instructions near a signal's address cannot be probes. A stop for each hit would time out."""
    name = "reverse/timer_loop.c"
    run_gdb_steps(
        sandbox.record(mpi, 1, mpi.build(name, "-O1")), 0,
        "handle SIGALRM nostop noprint pass", f"tbreak {get_location(name, 'after the loop')}", "continue",
        "set $last = counter", ("print $last >= 10000000", "= 1\n"),
        "watch counter", "reverse-continue", ("print $last - counter", "= 1\n"),
        "reverse-continue", ("print $last - counter", "= 2\n"),
        "delete", "reverse-stepi 8", ("print $last - counter", "= [34]\n"))


def test_reverse_over_system_calls_that_replay_executes(sandbox, mpi):
    name = "reverse/mappings.c"
    run_gdb_steps(
        sandbox.record(mpi, 1, mpi.build(name, "-Wl,-z,now")), 0,
        f"tbreak {get_location(name, 'after the calls')}", "continue", ("print step", "= 2\n"),
        "python while gdb.parse_and_eval(\"'mappings.c'::step\"): gdb.execute('reverse-stepi', to_string=True)",
        ("print step", "= 0\n"), ("print pages[0]", "= 7 "))


def test_interrupt_reverse_move_and_show_progress(sandbox, mpi):
    """No hit satisfies the condition, and each system call costs the search several stops."""
    job = sandbox.record(mpi, 1, mpi.build("gdb/loop.c", "-DSYSCALL_COUNT=10000"))
    commands = ["tbreak MPI_Finalize", "continue", "break getsid if $rdi == 1", "echo searching\\n",
                "reverse-continue", "backtrace", "delete", "tbreak MPI_Finalize", "continue", "mpi goto 5",
                "print round_number"]
    reader, terminal = os.openpty()
    replay = sandbox.start(RRMPI, "replay", job.directory, "--", "-batch", "-ex", "set breakpoint pending on",
                           *(argument for command in commands for argument in ("-ex", command)), stderr=terminal)
    os.close(terminal)
    read_until(replay, "searching")
    progress = b""
    while not re.search(rb"Replaying rank 0, at MPI call \d+\. Ctrl-C stops\.\r", progress):
        progress += os.read(reader, 1 << 16)
    os.killpg(replay.pid, signal.SIGINT)
    output = sandbox.wait_for_exit(replay).stdout
    assert re.search(r"stopped.* in main .*Temporary breakpoint 3.*is at call 5.*= 4\n", output, re.DOTALL), output
    assert b"\033[K\r" in os.read(reader, 1 << 16)  # erases the progress line
    os.close(reader)


def test_reverse_from_end_to_start(record_once, mpi):  # noqa: F811
    run_gdb_steps(
        record_once(mpi, "gdb/forward.c", 2), 0,
        ("continue", "ends here"),
        ("info sharedlibrary", "libmpi"),
        "watch block[2048]", ("reverse-continue", "Old value = 3", "New value = 2", "fill_block"), "delete",
        "tbreak compute_square", "set exec-direction reverse", ("continue", r"compute_square \(number=3\)"),
        ("continue", "No more reverse-execution history", "_start"),
        "set exec-direction forward", "tbreak compute_square", ("continue", r"compute_square \(number=1\)"))


@pytest.mark.parametrize("arguments", [["thread"], *[[]] * FULL])
def test_return_to_interrupted_position(sandbox, mpi, arguments):
    job = record_phases(sandbox, mpi, 400_000_000, *arguments)
    commands = ["continue", "print spin_count", "mpi prev", "mpi back", "print spin_count",
                "reverse-stepi 30", "print spin_count + 10", "mpi origin setting"]
    replay = sandbox.start(RRMPI, "replay", job.directory, "--", "-batch",
                           *(argument for command in commands for argument in ("-ex", command)),
                           stderr=subprocess.STDOUT)
    read_until(replay, "spinning")
    time.sleep(0.1)
    os.killpg(replay.pid, signal.SIGINT)
    output = sandbox.wait_for_exit(replay).stdout
    first, *others = re.findall(r"^\$\d+ = (\d+)", output, re.M)
    assert int(first) < 400_000_000, output
    assert others[0] == first and (others[1] == first or int(first) < 10), output
    assert re.search("wrote it at " + get_line_pattern(PHASES, "setting = 7"), output), output


def list_descendants(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [descendant for child in map(int, children) for descendant in (child, *list_descendants(child))]


def test_interrupt_while_threads_are_created(sandbox):
    """A checkpoint's timeout sends SIGSTKFLT at any instant. This sends it far more often."""
    job = sandbox.create_job()
    sandbox.run(*job.get_record_argv(), compile_program("reverse/many_threads.c"))
    replay = sandbox.start(RRMPI, "replay", job.directory, "--autopilot")
    read_until(replay, "started")
    deadline, signal_count = time.monotonic() + TIMEOUT, 0
    while replay.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for pid in list_descendants(replay.pid):
                if "many_threads" in Path(f"/proc/{pid}/comm").read_text():
                    os.kill(pid, signal.SIGSTKFLT)
                    signal_count += 1
                    break
        time.sleep(0.001)
    assert "finished" in sandbox.wait_for_exit(replay).stdout and signal_count


def test_call_functions_and_limit_memory(sandbox, mpi):
    job = record_phases(sandbox, mpi, 1000)
    sandbox.environment["RRMPI_CHECKPOINT_MEMORY"] = "lots"
    assert "takes a size" in sandbox.run_rrmpi("replay", job.directory, status=1).stderr
    sandbox.environment["RRMPI_CHECKPOINT_MEMORY"] = " 1 kB"
    run_gdb_steps(
        job, 0, "tbreak add_numbers", "continue",
        ('call print_setting("it")', "it is 7"),
        ("print compute_global_sum()", "cannot communicate", "restored the context"),
        ("backtrace", "#0 +add_numbers"),
        ("reverse-finish", get_line_pattern(PHASES, "add_numbers();")),
        ("continue", "SIGSEGV"))


@pytest.mark.timeout(120)
def test_reverse_through_machine_interface(record_once, mpi):  # noqa: F811
    job = record_once(mpi, "gdb/forward.c", 2)
    server, port, _ = start_server(job, "--rank", 0, "--call", 2)
    gdb = job.sandbox.start("gdb", "-nx", "--interpreter=mi", mpi.build("gdb/forward.c"),
                            stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
    for token, (command, pattern) in enumerate([
        ("-gdb-set sysroot /", ""),
        (f"-target-select remote 127.0.0.1:{port}", ""),
        ("-list-target-features", '"reverse"'),
        ("-break-insert -t compute_square", ""),
        ("-exec-continue --reverse", r'^\*stopped,reason="breakpoint-hit".*name="number",value="3"'),
        ("-exec-finish --reverse", r'^\*stopped.*func="main"'),
    ], 1):
        print(f"{token}{command}", file=gdb.stdin, flush=True)
        read_until(gdb, rf"^{token}\^", pattern)
    job.sandbox.wait_for_exit(gdb, input="-gdb-exit\n")
    job.sandbox.wait_for_exit(server)


def test_run_rr_commands(record_once, mpi):  # noqa: F811
    job = record_once(mpi, "gdb/forward.c", 2)
    output = job.sandbox.run_rrmpi("rr", "replay", job.directory / "rank-0", "--", "-batch", "-ex", "when",
                                   stderr=subprocess.STDOUT).stdout
    assert re.search(r"Completed event: \d+", output) and "Python Exception" not in output, output
