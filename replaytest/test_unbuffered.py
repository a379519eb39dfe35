"""Recording without rr's syscall buffer, and the yield stub that avoids a ptrace stop in every mode."""
import re

import pytest

from harness import FULL, MATRIX, RRMPI, choose_by_mode, compile_program

ITERATION_COUNT = 2000


def get_unbuffered_argv():
    """Returns an argv prefix that forbids perf events, one of which the syscall buffer needs."""
    return [compile_program("deny_syscall.c"), "perf", "env", "RRMPI_RR="]


@pytest.mark.on(*choose_by_mode(["debian-openmpi"], list(MATRIX["mpi"])))
def test_exchange_messages_without_ptrace_stops(sandbox, mpi):
    """The counts exclude poll and epoll_wait, which grow with the time that a loaded machine makes a rank wait."""
    job = sandbox.record(mpi, 2, mpi.build("bench.c"), "halo", ITERATION_COUNT, 7000, argv_prefix=get_unbuffered_argv())
    assert "without rr's syscall buffer" in job.result.stderr
    events = sandbox.run(RRMPI, "rr", "dump", job.directory / "rank-0").stdout
    calls = re.findall(r"SYSCALL: (\w+)' \(state:EXITING", events)
    assert "execve" in calls and calls.count("pwrite64") < ITERATION_COUNT / 4
    # Each sleep reads the clock and yields to other threads.
    sleep_count = calls.count("poll")
    assert calls.count("clock_gettime") + calls.count("sched_yield") < ITERATION_COUNT + 8 * sleep_count
    job.verify(2)


@pytest.mark.skipif(not FULL, reason="runs under --full")
def test_step_and_run_through_yield_stub(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("idle_ranks.c"), "brief")
    start = ["tbreak main", "continue", "tbreak *call_untraced", "continue"]
    stepped = job.run_gdb(1, *start, "stepi 8", "x/i $pc", "info registers")
    address = re.search(r"=> (0x\w+) <call_untraced\+\d+>:\s+mov +\$0xf+,%rcx", stepped)[1]
    ran = job.run_gdb(1, *start, f"tbreak *{address}", "continue", "info registers")
    assert stepped[stepped.index("\nrax "):] == ran[ran.index("\nrax "):]


def test_correct_rcx_at_stop_after_yield_stub(sandbox):
    job = sandbox.create_job()
    job.result = sandbox.run(*job.get_record_argv(), compile_program("stop_after_yield.c"))
    assert job.result.stdout.split() == ["70000017", "f" * 16]
    job.check_replay(1)
