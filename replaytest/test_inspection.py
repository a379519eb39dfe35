"""rrmpi print, mpi array, mpi all and mpi rank R now agree with what the recorded programs computed."""
import ast
import json
import math
import re
import signal
import struct

import pytest

from debugging import get_location, run_gdb_steps
from harness import FULL, RRMPI, choose_by_mode

C_PROGRAM, CXX_PROGRAM, FORTRAN_PROGRAM = (f"inspection/field.{suffix}" for suffix in ("c", "cc", "f90"))
COUNTERLESS = {"RRMPI_COUNTER": "none"}
only_in_full_mode = pytest.mark.skipif(not FULL, reason="runs under --full")


def print_values(job, location, *arguments):
    """Returns (rank, *values) for each hit. A condition that needs a stop at each hit gives a warning."""
    result = job.sandbox.run_rrmpi("print", job.directory, "--json", "--at", location, *arguments)
    assert "slow" not in result.stderr, result.stderr
    return [(hit["rank"], *hit["values"]) for hit in map(json.loads, result.stdout.splitlines())]


def list_printed_fields(job, label):
    rows = [line.split() for line in job.result.stdout.splitlines()]
    return sorted(((int(row[0]), *row[2:]) for row in rows if row[1] == label), key=lambda row: row[0])


def read_npy(path):
    data = path.read_bytes()
    end = 10 + struct.unpack("<H", data[8:10])[0]
    assert data[:8] == b"\x93NUMPY\x01\x00" and end % 64 == 0
    return ast.literal_eval(data[10:end].decode()), memoryview(data[end:]).cast("d")


@pytest.mark.parametrize("optimization", choose_by_mode(["-O2"], ["-O0", "-O2"]))
def test_print_with_floating_point_condition(sandbox, mpi, optimization):
    job = sandbox.record(mpi, 2, mpi.build(C_PROGRAM, optimization), 3, 300, env=COUNTERLESS)
    expected = list_printed_fields(job, "low")
    assert len(expected) == 18
    assert print_values(job, get_location(C_PROGRAM, "hot loop"), "--if", "value * mesh->weight < -100 - step",
                        "step", "sweep", "i") == expected


def test_print_takes_text_as_data(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build(C_PROGRAM), 2, 1)
    result = sandbox.run_rrmpi("print", "--at", " END ", job.directory, "completed_steps", "*(int *)0", '"a\\nb"')
    assert re.fullmatch(r'rank 0: completed_steps = 2, \*\(int \*\)0 = <error: .*>, "a\\nb" = "a\\nb"\n', result.stdout)
    result = sandbox.run_rrmpi("print", job.directory, "--at", "relax", "step\nshell touch made", status=1)
    assert "cannot evaluate" in result.stderr and not (sandbox.directory / "made").exists()
    assert "--at" in sandbox.run_rrmpi("print", job.directory, "step", status=2).stderr


@only_in_full_mode
@pytest.mark.parametrize("flags, arguments, status, message", [
    ([], ["--at", "relax\nshell touch made", "step"], 1, "no code at|not a location"),
    ([], ["--at", "field.c:999", "step"], 1, "no code at 'field.c:999'"),
    ([], ["--at", "relax if step == 1", "step"], 1, "--if"),
    ([], ["--at", "relax", "--if", "step > 5", "step"], 0, "no rank reached relax with step > 5"),
    ([], ["--at", "relax", "--if", "*(int *)0", "step"], 1, "are left out"),
    (["-g0"], ["--at", "relax", "step"], 1, "no debug information"),
])
def test_print_explains_missing_output(sandbox, mpi, flags, arguments, status, message):
    job = sandbox.record(mpi, 1, mpi.build(C_PROGRAM, *flags), 2, 1)
    result = sandbox.run_rrmpi("print", job.directory, *arguments, status=status)
    assert not result.stdout and re.search(message, result.stderr), result.stderr
    assert not (sandbox.directory / "made").exists()


@only_in_full_mode
def test_print_restores_payloads_and_stops_on_interrupt(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build(C_PROGRAM), 3, 100, options=["--payloads", "none"])
    hits = print_values(job, get_location(C_PROGRAM, "end of the step"), "step", "sum")
    assert hits == list_printed_fields(job, "step")
    process = sandbox.start(RRMPI, "print", job.directory, "--at", get_location(C_PROGRAM, "hot loop"), "i")
    assert process.stdout.readline() == "rank 0: i = 0\n"
    process.send_signal(signal.SIGINT)
    sandbox.wait_for_exit(process, -signal.SIGINT)
    sandbox.assert_no_processes()


def test_fortran_arrays(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build(FORTRAN_PROGRAM, "-O0"), env=COUNTERLESS)
    assert print_values(job, get_location(FORTRAN_PROGRAM, "! assumed shape"), "--if",
                        "values(i,j) .LT. 0 .or. ieee_is_nan(block%cells(i,j))", "i", "j") == [
        (0, "9", "250"), (0, "18", "250")]
    if FULL:
        assert print_values(job, get_location(FORTRAN_PROGRAM, "! explicit shape"), "--if",
                            "values(i, j) < 0 .and. abs(field(i, j)) > 2d0", "i", "j") == [(0, "17", "250")]
    run_gdb_steps(
        job, 0, f"tbreak {get_location(FORTRAN_PROGRAM, 'end of the run')}", "continue",
        ("mpi array field", r"shape 400 x 300, real\(kind=8\), bounds \(0:399,1:300\)", r"min -3.0 at \(17,250\)"),
        ("mpi array unused", "not allocated"), ("mpi array field(17,249:251)", "shape 3", "min -3.0"),
        ("mpi array block%cells 'a b.npy'", r"NaN count 1, first at \(18,250\)"))
    header, values = read_npy(sandbox.directory / "a b.npy")
    assert header == {"descr": "<f8", "fortran_order": True, "shape": (400, 300)}
    assert [index for index, value in enumerate(values) if value != 2] == [249 * 400 + 17]


@only_in_full_mode
def test_print_names_optimized_out_variables(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build(FORTRAN_PROGRAM, "-O2"), env=COUNTERLESS)
    result = sandbox.run_rrmpi("print", job.directory, "--at", get_location(FORTRAN_PROGRAM, "! explicit shape"),
                               "--if", "values(i, j) < 0", "j", status=1)
    assert re.search(r"optimized out (values, )?i there", result.stderr), result.stderr


def test_cxx_containers(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build(CXX_PROGRAM), env=COUNTERLESS)
    assert print_values(job, get_location(CXX_PROGRAM, "// hot loop"), "--if", "std::isnan(cells[i])",
                        "i", "sweep") == [(0, "4321", "9")]
    run_gdb_steps(job, 0, f"tbreak {get_location(CXX_PROGRAM, 'end of the run')}", "continue",
                  ("mpi array rows", "not contiguous"), ("mpi array waves", r"max magnitude 5.0 at \[0\]"),
                  ("mpi array solver.cells", "shape 100000, float", "max 1.5", r"NaN count 1, first at \[4321\]"))


def test_c_arrays_on_all_ranks(sandbox, mpi):
    job = sandbox.record(mpi, 3, mpi.build(C_PROGRAM), 4, 1)
    _, responses = run_gdb_steps(
        job, 1, f"tbreak {get_location(C_PROGRAM, 'exchange')} if step == 2", "continue",
        ("mpi array grid", "shape 3 x 4, int", r"min -1 at \[2\]\[0\]", r"max 7 at \[1\]\[2\]"),
        ("mpi array samples", "is a pointer"), ("mpi array step", "not an array"),
        ("mpi array *samples@300000 samples.npy", r"min -2.5 at \[5\]", r"max 9.0 at \[270000\]",
         r"NaN count 2, first at \[280000\]"),
        ("mpi all print completed_steps", "^Ranks 0-2: 2\n$"),
        ("mpi all mpi array mesh.cells@mesh.count", "Rank 0:", r"\[700\]", "Rank 1:", r"\[701\]",
         "Rank 2:", r"\[702\]"),
        ("print rank * 10 + step", "= 12\n"))
    header, values = read_npy(sandbox.directory / "samples.npy")
    assert header["shape"] == (300000,) and values[270000] == 9 and math.isnan(values[299999]), responses


def test_cut_is_consistent(sandbox, mpi):
    program = "inspection/pipeline.c"
    job = sandbox.record(mpi, 3, mpi.build(program))
    query = 'printf "%d %d\\n", sent_count, received_count'
    for rank in choose_by_mode([1], [0, 1, 2]):
        _, responses = run_gdb_steps(
            job, rank, f"tbreak {get_location(program, '/* forward')} if number == 3", "continue", f"mpi all {query}",
            (f"mpi rank {(rank + 1) % 3} NOW", "MPI_"), query, f"mpi rank {rank} now", ("print number", "= 3\n"))
        counts = {}
        for first, last, sent, received in re.findall(r"Ranks? (\d)(?:-(\d))?: (\d) (\d)", responses[2]):
            counts.update(dict.fromkeys(range(int(first), int(last or first) + 1), (int(sent), int(received))))
        assert counts[rank] == (2, 3 if rank else 0), responses
        assert all(counts[sender + 1][1] <= counts[sender][0] for sender in (0, 1)), responses
        assert responses[4].split() == list(map(str, counts[(rank + 1) % 3]))
