"""Signals, thread switches and kills inside computations replay at the recorded iteration."""
import array
import json
import os
import re
import signal
import struct
import subprocess
import time

import pytest

from harness import BUILD, RRMPI, TEST_DIRECTORY, choose_by_mode, wait_until

COUNTERLESS = {"RRMPI_COUNTER": "none"}
LOOPS = ["memory", "outer", "string", "calls", "clock"]
CASES = choose_by_mode(
    [("memory", "thread"), ("outer", "timer"), ("string", "timer"), ("clock", "thread")],
    [(loop, trigger) for loop in LOOPS for trigger in ("timer", "thread")])


def record_loop(sandbox, mpi, *arguments, **options):
    program = mpi.build("interrupted_loop.c", "-O1")
    return sandbox.record(mpi, 1, program, *arguments, env=COUNTERLESS, **options)


def start_infinite_loop(sandbox, mpi, loop):
    """Returns the job, its launcher, the rank's pid, and an iteration that the loop has reached."""
    job = sandbox.create_job()
    process = sandbox.start(*mpi.get_launch_argv(1), *job.get_record_argv(), mpi.build("interrupted_loop.c", "-O1"),
                            loop, "never", env=COUNTERLESS)
    pid, address = (int(field, 0) for field in process.stdout.readline().split())
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        def read_counter():
            return struct.unpack("q", os.pread(memory.fileno(), 8, address))[0]

        wait_until(lambda: read_counter() > 10, "the loop runs")
        return job, process, pid, read_counter()


def get_iterations(job):
    return [int(line.split()[-1]) for line in job.result.stdout.splitlines() if line.startswith("event")]


@pytest.mark.parametrize("loop, trigger", CASES)
def test_replay_event_in_recorded_iteration(sandbox, mpi, loop, trigger):
    job = record_loop(sandbox, mpi, loop, trigger, 10 if trigger == "timer" else 2)
    assert get_iterations(job)[-1] > 1
    assert job.replay(0) == job.result.stdout


def test_replay_signal_in_loop_whose_counter_is_in_large_array(sandbox, mpi):
    job = record_loop(sandbox, mpi, "array", "own-timer", 1)
    assert get_iterations(job)[0] > 1
    assert job.replay(0) == job.result.stdout


if choose_by_mode(False, True):
    @pytest.mark.on()
    def test_memory_fingerprint_matches_with_every_mpi(sandbox, mpi):
        job = record_loop(sandbox, mpi, "memory", "timer", 3)
        assert job.replay(0) == job.result.stdout


def test_replay_preemption_without_thread_switch(sandbox, mpi):
    job = record_loop(sandbox, mpi, "memory", "stopped-child")
    assert job.replay(0) == job.result.stdout


def test_debugger_stops_do_not_move_position(sandbox, mpi):
    """The registers match the signal's at each of these stops. Only the counter in memory differs."""
    job = record_loop(sandbox, mpi, "memory", "timer", 2)
    first, second = get_iterations(job)
    output = job.run_gdb(
        0, "handle SIGPROF nostop noprint", "tbreak run_loop", "continue", "watch -l static_counter", "continue",
        "continue", "delete", "stepi 20", "break *$pc", "continue", "continue", "delete", "rwatch event_count",
        "continue", "print static_counter", "delete", "break record_event", "continue", "print static_counter")
    assert f"$1 = {first}\n" in output and f"$2 = {second}\n" in output, output


@pytest.mark.parametrize("loop, signal_number", choose_by_mode(
    [("memory", signal.SIGKILL), ("calls", signal.SIGTERM)],
    [(loop, number) for loop in LOOPS[:4] for number in (signal.SIGKILL, signal.SIGTERM)
     if (loop, number) != ("string", signal.SIGKILL)]))
def test_replay_kill_in_recorded_iteration(sandbox, mpi, loop, signal_number):
    job, process, pid, count_before_kill = start_infinite_loop(sandbox, mpi, loop)
    os.kill(pid, signal_number)
    sandbox.wait_for_exit(process, status=None)
    job.verify(1)
    output = job.run_gdb(0, "continue", 'printf "count %ld\\n", *counter', "backtrace")
    assert int(output.split("\ncount ")[1].split()[0]) >= count_before_kill and "run_loop" in output, output


def test_verify_kill_before_preempted_thread_resumes(sandbox, mpi):
    """The thread executes nothing between its last position and the kill."""
    library, wrapper = sandbox.directory / "kill_on_resume.so", sandbox.directory / "rr"
    sandbox.run("cc", "-shared", "-fPIC", "-o", library, TEST_DIRECTORY / "programs/kill_on_resume.c", "-ldl")
    checks = json.loads(sandbox.run_rrmpi("doctor", "--json", status=None).stdout)["checks"]
    rr_path = next(check["detail"].split()[0] for check in checks if check["check"] == "rr")
    preload = f"{library}:{BUILD}/librrmpi-counterless.so:{BUILD}/librrmpi-hooks.so"
    wrapper.write_text(f'#!/bin/sh\nLD_PRELOAD={preload} exec {rr_path} "$@"\n')
    wrapper.chmod(0o700)
    job = sandbox.record(mpi, 1, mpi.build("interrupted_loop.c", "-O1"), "calls", "thread", 100, status=None,
                         env={**COUNTERLESS, "RRMPI_RR": str(wrapper)})
    assert job.result.returncode != 0
    assert "cannot be identified" not in sandbox.run_rrmpi("verify", job.directory).stderr


def test_verify_reports_unidentifiable_final_kill(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build("fatal_timer.c"), env=COUNTERLESS, status=None)
    path = job.directory / "rank-0/rrmpi-positions"
    words = array.array("Q", path.read_bytes())
    gs_base_index, tag_base = 22, 1 << 40
    last_record_index = max(index for index in range(len(words) - gs_base_index)
                            if words[index + gs_base_index] == tag_base + index * words.itemsize)
    words[last_record_index] ^= 1  # r15
    path.write_bytes(words.tobytes())
    assert "up to the killed thread's previous event" in sandbox.run_rrmpi("verify", job.directory).stderr
    output = job.run_gdb(0, "continue", "backtrace")
    assert re.search("stopped at the thread's previous event.* main ", output, re.DOTALL), output


def test_explain_names_infinite_loop(sandbox, mpi):
    job, process, _, _ = start_infinite_loop(sandbox, mpi, "memory")
    time.sleep(2.5)  # after a more recent MPI call, explain takes the rank as still communicating
    process.terminate()
    sandbox.wait_for_exit(process, status=None)
    assert "count_in_memory" in sandbox.run_rrmpi("explain", job.directory, status=None).stdout


def test_replay_position_on_another_cpu(sandbox, mpi):
    """hwloc leaves results of cpuid in the heap."""
    job = record_loop(sandbox, mpi, "outer", "timer", 3)
    for cpu in sorted(os.sched_getaffinity(0))[:2]:
        result = sandbox.run("taskset", "-c", cpu, RRMPI, "rr", "replay", "-u", "-a", job.directory / "rank-0",
                             env=COUNTERLESS)
        assert result.stdout == job.result.stdout


def test_replay_position_with_redacted_secret_in_heap(sandbox, mpi):
    secret = "0123456789abcdefghijklmnopqrstuvwxyz"
    job = sandbox.record(mpi, 1, mpi.build("interrupted_loop.c", "-O1"), "memory", "timer", 2,
                         env={**COUNTERLESS, "TEST_API_TOKEN": secret})
    archive = sandbox.directory / "job.tar.zst"
    assert "TEST_API_TOKEN" in sandbox.run_rrmpi("pack", job.directory, "-o", archive, stderr=subprocess.STDOUT).stdout
    assert sandbox.run_rrmpi("replay", archive, "--rank", 0, "--autopilot").stdout == job.result.stdout


def test_verify_fails_for_unidentifiable_position(sandbox, mpi):
    job = record_loop(sandbox, mpi, "memory", "timer", 1)
    (job.directory / "rank-0/rrmpi-positions").write_bytes(b"")
    result = sandbox.run_rrmpi("verify", job.directory, status=1)
    assert "cannot be identified" in result.stdout + result.stderr


def test_chaos_preempts_computing_threads(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build("shared_temporary.c", "-fopenmp"), options=["--chaos"], env=COUNTERLESS)
    assert "corrupted in iteration" in job.result.stdout
    assert job.replay(0) == job.result.stdout


def test_yield_stub_leaves_same_registers_when_stepped(sandbox, mpi):
    """Each rank waits for the other at some point, and the first to wait yields."""
    job = sandbox.record(mpi, 2, mpi.build("bench.c"), "halo", 1000, 8)
    registers = [
        job.run_gdb(0, "set breakpoint pending on", "tbreak call_untraced", "continue", *commands,
                    "echo registers:", "info registers").split("registers:")[1].split("\n[Inferior")[0]
        for commands in (["stepi 11"], ["finish"])]
    assert "rcx" in registers[0] and registers[0] == registers[1]


def test_counter_setting_selects_mode(sandbox, mpi):
    program = mpi.build("hello.c")
    job = sandbox.record(mpi, 1, program, env={"RRMPI_COUNTER": " None "})
    assert job.query_json("info")["mode"] == "counterless"
    job.check_replay(1)

    has_pmu = "in pmu mode" in sandbox.run_rrmpi("doctor", status=None).stdout
    job = sandbox.record(mpi, 1, program, env={"RRMPI_COUNTER": "pmu"}, status=None)
    if has_pmu:
        assert job.query_json("info")["mode"] == "pmu"
    else:
        assert job.result.returncode != 0 and "RRMPI_COUNTER is pmu" in job.result.stderr
