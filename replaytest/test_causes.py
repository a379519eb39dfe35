"""`rrmpi explain` names the cause before the symptom, and the user's line before the library's."""
import re
import subprocess

import pytest

from harness import FULL, TEST_DIRECTORY, choose_by_mode, compile_program
from test_explain import record_until_idle

BOTH_MPIS = choose_by_mode(["debian-mpich"], ["debian-mpich", "debian-openmpi"])
full_only = pytest.mark.skipif(not FULL, reason="runs under --full")
PROGRAMS = TEST_DIRECTORY / "programs/causes"
LIMIT_STACK = ["sh", "-c", 'ulimit -s 8192; exec "$@"', "-"]


def find_line(name, marker):
    lines = (PROGRAMS / name).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if re.search(rf"(/\*|#|!) {marker}( \*/)?$", line)]
    return number


def build_failures(mpi):
    library = mpi.build("causes/library.c", "-shared", "-fPIC", "-g0", "-O0")
    return mpi.build("causes/failures.c", "-O0", libraries=[library])


def record_failure(sandbox, mpi, failure):
    return sandbox.record(mpi, 2, build_failures(mpi), failure, status=None, argv_prefix=LIMIT_STACK)


def explain(job):
    """Returns the report. It must need no replay, so rr is made unavailable."""
    report = job.query_json("explain", env={"RRMPI_RR": "/nonexistent"})
    print(job.sandbox.run_rrmpi("explain", job.directory).stdout)
    return report


def get_cause(report, kind):
    return next(cause for cause in report["causes"] if cause["kind"] == kind)


def assert_fault_is_cause(report):
    line = find_line("failures.c", "fault")
    assert (report["verdict"], report["culprits"]) == ("crash", [1])
    assert report["summary"].startswith(f"rank 1 crashed with SIGSEGV in store_value at failures.c:{line}; then")
    assert [frame["function"] for frame in report["backtrace"]] == ["store_value", "main"]


@pytest.mark.on(*BOTH_MPIS)
def test_fault_precedes_abort_in_handler(sandbox, mpi):
    report = explain(record_failure(sandbox, mpi, "aborting_handler"))
    assert_fault_is_cause(report)
    assert report["summary"].endswith("its handler called MPI_Abort with code 9")
    assert "handling signal 11" in report["output"]


def test_fault_is_cause_when_stopped_in_handler(sandbox, mpi):
    assert_fault_is_cause(explain(record_until_idle(sandbox, mpi, 2, build_failures(mpi), "stuck_handler")))


def test_repaired_fault_is_no_cause(sandbox, mpi):
    report = explain(record_failure(sandbox, mpi, "repaired_fault"))
    assert (report["verdict"], report["causes"]) == ("exit", [])
    assert report["backtrace"][0]["line"] == find_line("failures.c", "exit")


@full_only
@pytest.mark.on(*BOTH_MPIS)
def test_stack_overflow_by_recursion(sandbox, mpi):
    report = explain(record_failure(sandbox, mpi, "recursion"))
    assert re.match(r"rank 1 had a stack overflow in recurse .* 8 MB of nested calls", report["summary"])


@pytest.mark.on(*BOTH_MPIS)
@pytest.mark.parametrize("level", choose_by_mode(["-O2"], ["-O2", "-O0"]))
def test_stack_overflow_by_automatic_array(sandbox, mpi, level):
    program = mpi.build("causes/automatic_array.f90", level, "-fstack-arrays")
    report = explain(sandbox.record(mpi, 1, program, status=None, argv_prefix=LIMIT_STACK))
    assert re.search(r"overflow in smooth_field .* 48 MB in one frame, against a limit of 8 MB", report["summary"])
    assert report["backtrace"][-1]["line"] == find_line("automatic_array.f90", "call")


@pytest.mark.on(*BOTH_MPIS)
def test_memory_growth_precedes_kill(sandbox, mpi):
    report = explain(record_failure(sandbox, mpi, "memory_growth"))
    assert re.match(r"rank 1 grew by 16\d MB .* no other rank grew by more than .*SIGKILL", report["summary"])
    assert report["backtrace"][0]["line"] == find_line("failures.c", "kill")


@pytest.mark.on(*BOTH_MPIS)
def test_blocking_system_call(sandbox, mpi):
    report = explain(record_until_idle(sandbox, mpi, 2, build_failures(mpi), "blocked_read"))
    cause = get_cause(report, "system_call")
    assert f"system call read on {sandbox.directory}/input.fifo" in cause["description"]
    assert (report["verdict"], cause["rank"], cause["line"]) == ("hang", 1, find_line("failures.c", "read"))


@pytest.mark.on(*BOTH_MPIS)
def test_returned_error_precedes_abort(sandbox, mpi):
    report = explain(record_failure(sandbox, mpi, "returned_error"))
    cause = get_cause(report, "mpi_error")
    assert "invalid tag" in report["summary"].lower() and cause["line"] == find_line("failures.c", "error")


@pytest.mark.on(*choose_by_mode(["debian-openmpi"], BOTH_MPIS))
def test_text_of_fatal_error(sandbox, mpi):
    report = explain(record_failure(sandbox, mpi, "fatal_error"))
    assert re.search("MPI_ERR_OP|Invalid MPI_Op", " ".join([report["summary"], *report["output"]]))


@pytest.mark.parametrize("leak", choose_by_mode(["communicator"], ["communicator", "request"]))
def test_leak_precedes_fatal_error(sandbox, mpi, leak):
    report = explain(record_failure(sandbox, mpi, f"{leak}_leak"))
    cause = get_cause(report, "leak")
    assert report["summary"].startswith(cause["description"]) and f" {leak}s from" in cause["description"]
    assert (cause["rank"], cause["line"]) == (1, find_line("failures.c", f"{leak} leak"))


@pytest.mark.on(*BOTH_MPIS)
def test_skipped_collective_in_deep_library(sandbox, mpi):
    job = record_until_idle(sandbox, mpi, 3, build_failures(mpi), "skipped_collective")
    solve, norm = [(name, find_line("failures.c", marker))
                   for name, marker in [("solve_system", "solve"), ("compute_norm", "norm")]]
    calls = [call for call in job.read_log("--rank", 1) if "library_call" in call]
    assert [(call["library_call"], call["line"]) for call in calls] == [solve, norm] * 2 + [norm, solve, norm]
    cause = get_cause(explain(job), "different_stacks")
    assert (cause["rank"], cause["call"], cause["line"]) == (1, calls[4]["call"], norm[1])
    assert f"ranks 0,2 in solve_system, called at failures.c:{solve[1]}" in cause["description"]
    assert f"MPI_Barrier in compute_norm at failures.c:{norm[1]}" in job.run_gdb(
        1, "mpi where", options=["--call", cause["call"]])


@pytest.mark.on(*BOTH_MPIS)
@pytest.mark.parametrize("mode", choose_by_mode(["abort"], ["abort", "uncaught"]))
def test_throw_precedes_failure(sandbox, mpi, mode):
    report = explain(sandbox.record(mpi, 2, mpi.build("causes/exceptions.cc", "-DOMPI_SKIP_MPICXX"), mode, status=None))
    line = find_line("exceptions.cc", "throw")
    assert report["summary"].startswith(
        f"rank 1 threw std::out_of_range in mesh::check_cell<int> at exceptions.cc:{line}")


@full_only
def test_recovered_exception_is_no_cause(sandbox, mpi):
    program = mpi.build("causes/exceptions.cc", "-DOMPI_SKIP_MPICXX")
    assert explain(sandbox.record(mpi, 2, program, "recovered", status=None))["causes"] == []


@full_only
@pytest.mark.parametrize("flag, location", [("-g0", r"mesh::check_cell<int> \(exceptions\)"),
                                            ("-s", r"exceptions\+0x[0-9a-f]+")])
def test_frames_without_line_tables(sandbox, mpi, flag, location):
    report = explain(sandbox.record(mpi, 2, mpi.build("causes/exceptions.cc", flag), "abort", status=None))
    assert re.fullmatch(location, report["backtrace"][0]["location"])


def test_sanitizer_report_is_cause(sandbox, mpi):
    program = mpi.build("causes/sanitized.c", "-O0", "-fsanitize=address")
    report = explain(sandbox.record(mpi, 1, program, "free", status=None))
    line = find_line("sanitized.c", "use after free")
    assert f"AddressSanitizer: heap-use-after-free in main at sanitized.c:{line}; then" in report["summary"]
    assert "ERROR: AddressSanitizer" in report["output"][0] and report["output"][-1].startswith("SUMMARY")


@full_only
def test_sanitizer_report_in_successful_job(sandbox, mpi):
    report = explain(sandbox.record(mpi, 1, mpi.build("causes/sanitized.c", "-fsanitize=undefined")))
    assert (report["verdict"], get_cause(report, "sanitizer")["line"]) == ("ok", find_line("sanitized.c", "overflow"))


def record_script(sandbox, mpi, failure):
    python = mpi.config.get("python", mpi.prefix / "bin/python")
    return record_until_idle(sandbox, mpi, 2, python, PROGRAMS / "script.py", failure)


@pytest.mark.on(*choose_by_mode(["debian-openmpi"], ["debian-openmpi", "openmpi5", "mpich5"]))
def test_python_stack_and_handled_exception(sandbox, mpi):
    job = record_script(sandbox, mpi, "handled")
    report = explain(job)
    barrier, handler, run, division = (find_line("script.py", marker)
                                       for marker in ("barrier", "handler", "run", "division"))
    assert (report["verdict"], report["culprits"]) == ("deadlock", [1])
    assert report["summary"].startswith(f"rank 1 raised ZeroDivisionError in compute_größe at script.py:{division}")
    assert [frame["line"] for frame in report["groups"][0]["stack"] if frame["user"]] == [barrier, handler, run]
    assert [call["line"] for call in job.read_log("--rank", 1, "--function", "barrier")] == [barrier] * 3


@full_only
@pytest.mark.on("debian-openmpi", "mpich5")
def test_uncaught_python_exception(sandbox, mpi):
    report = explain(record_script(sandbox, mpi, "uncaught"))
    assert report["culprits"] == [1] and report["summary"].startswith("rank 1 raised ZeroDivisionError (division by")
    assert report["backtrace"][0]["line"] == find_line("script.py", "division")
    assert [frame["location"] for frame in report["groups"][0]["stack"]] == ["the exit of Python"]


@full_only
@pytest.mark.on("debian-openmpi")
def test_child_process_initializes_mpi(sandbox, mpi):
    job = sandbox.create_job()
    sandbox.run_rrmpi("run", "-n", 2, "-o", job.directory, "--timeout", 20, mpi.config["python"],
                      PROGRAMS / "script.py", "child", status=None, env={"OMPI_MCA_rmaps_base_oversubscribe": "1"})
    cause = get_cause(explain(job), "child_init")
    assert "called MPI_Init_thread" in cause["description"] and cause["line"] == find_line("script.py", "import")


@full_only
@pytest.mark.on("debian-openmpi")
@pytest.mark.parametrize("name, package, extra_call, expected_call", [
    ("petsc_solve.c", "PETSc", "MatNorm", "KSPSolve"), ("hdf5_write.c", "hdf5-openmpi", "H5Fflush", "H5Dwrite")])
def test_user_line_in_library_program(sandbox, mpi, name, package, extra_call, expected_call):
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", package], text=True).split()
    program = compile_program(f"causes/{name}", libraries=flags, compiler="mpicc.openmpi")
    job = record_until_idle(sandbox, mpi, 3, program)
    report = explain(job)
    text = sandbox.run_rrmpi("explain", job.directory).stdout
    assert report["culprits"] == [1]
    for function, marker in (extra_call, "extra call"), (expected_call, "expected call"):
        assert re.search(rf"in {function}(, called)? at {name}:{find_line(name, marker)}\b", text)
    assert all(call["file"].endswith(name) for call in job.read_log("--rank", 0) if call["file"])


@pytest.mark.parametrize("filler_count", choose_by_mode([0], [0, 3]))
def test_replay_starts_at_output(sandbox, mpi, filler_count):
    job = sandbox.record(mpi, 1, mpi.build("causes/printing.c", "-O0"), filler_count)
    for text, marker, step in [("of step 5\n", "stdout", 5), ("not converged", "stderr", 7)]:
        output = job.run_gdb(0, "print step", options=["--output", text])
        assert f"printing.c:{find_line('printing.c', marker)}" in output and f"$1 = {step}\n" in output
    assert 'never printed "step 99"' in job.run_gdb(0, options=["--output", "step 99"], status=1)
