"""`rrmpi nan`, and `mpi origin` through copies and reductions."""
import math
import re
import struct

import pytest

from debugging import get_line_pattern, get_location, run_gdb_steps
from harness import FULL

SOURCE = "nan/sources.c"
VECTORIZED = ["-O3", "-fno-math-errno"]
# For each mode: the cause, the text of its line, and other expected fields.
CASES = {
    "vector": ("operation", "the vector division", {"operands": ["0", "0"], "reached": "message"}),
    "heap": ("uninitialized", "the copy from the heap", {}),
    "print": ("operation", "the printed logarithm", {"operation": "log", "operands": ["-3"], "reached": "output"}),
}
if FULL:
    CASES |= {
        "infinity": ("operation", "the vector division", {"operands": ["518", "0"], "result": "inf"}),
        "constant": ("constant", "the constant", {}),
        "file": ("input", "O_RDONLY", {}),
        "text": ("input", "strtod", {}),
        "abort": ("operation", "the scalar division", {"reached": "failure"}),
    }


def get_reported_location(report):
    return f"{report['file'].split('/')[-1]}:{report['line']}"


@pytest.mark.on("debian-mpich")
@pytest.mark.parametrize("flags", [VECTORIZED, *[["-O0"], [*VECTORIZED, "-march=native"]] * FULL], ids=" ".join)
@pytest.mark.parametrize("mode", CASES)
def test_find_source_of_nan(sandbox, mpi, mode, flags):
    cause, text, fields = CASES[mode]
    (sandbox.directory / "input").write_bytes(struct.pack("d", math.nan))
    report = sandbox.record(mpi, 1, mpi.build(SOURCE, "-w", *flags), mode, status=None).query_json("nan")
    assert (report["found"], report["rank"], report["cause"]) == (True, 0, cause), report
    assert get_reported_location(report) == get_location(SOURCE, text), report
    assert {key: report[key] for key in fields} == fields
    sandbox.assert_no_processes()


@pytest.mark.on("debian-mpich")
def test_ignore_unused_nan_and_constant_infinity(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build(SOURCE, "-w", *VECTORIZED), "none")
    assert job.query_json("nan") == {"found": False, "unread_messages": 0}


@pytest.mark.on("debian-mpich", *["debian-openmpi"] * FULL)
def test_find_nan_in_fortran_halo(sandbox, mpi):
    source = "nan/stencil.f90"
    job = sandbox.record(mpi, 2, mpi.build(source, "-O2"))
    output = sandbox.run_rrmpi("nan", job.directory).stdout
    assert re.match(rf"Rank 1 produced the NaN .* at {get_line_pattern(source, 'the arc cosine')}: "
                    r"acos\(1\.0033+4?\d*\) = NaN\n", output), output
    assert re.search(r"Rank 1 sent it in call \d+, MPI_Sendrecv", output), output


@pytest.mark.skipif(not FULL, reason="runs under --full")
@pytest.mark.on("debian-mpich")
def test_find_nan_through_permutations(sandbox, mpi):
    source = "nan/particles.cc"
    report = sandbox.record(mpi, 1, mpi.build(source, "-O3", "-march=x86-64-v3")).query_json("nan")
    assert (get_reported_location(report), report["result"]) == (get_location(source, "the division"), "inf"), report


@pytest.mark.on("debian-mpich")
@pytest.mark.parametrize("flags", ["-O3", *["-O0", "-O3 -march=native"] * FULL])
def test_trace_through_copies_and_reductions(sandbox, mpi, flags):
    source = "nan/copies.c"

    def get_write_pattern(rank, text):
        return f"Rank {rank} wrote it at {get_line_pattern(source, text)}"

    job = sandbox.record(mpi, 2, mpi.build(source, "-w", *flags.split()))
    steps = [
        ("mpi origin unpacked[1]", "Rank 0 copied it", get_line_pattern(source, "MPI_Unpack"),
         get_line_pattern(source, "MPI_Pack"), "Rank 0 received it", "Rank 1 sent it",
         "Rank 1 copied it", get_line_pattern(source, "the pack loop"), get_write_pattern(1, "the computed value")),
        "mpi back",
        ("mpi origin total", "rank 0: 2\n", r"rank 1: 1e\+300  <- followed",
         "uninitialized memory on rank 1: a local variable of reduce_unset_variable, which never set it"),
    ]
    if FULL:
        steps += [
            "mpi back", ("mpi origin ghost[4]", get_write_pattern(1, "the same value")),
            "mpi back", ("mpi origin maximum", "rank 0: -1  <- followed", get_write_pattern(0, "the computed value")),
            "mpi back", ("mpi origin --rank 1 maximum", "as chosen", get_write_pattern(1, "the computed value")),
            "mpi back", ("mpi origin ghost[40]", "never written"),
        ]
    run_gdb_steps(job, 0, *steps, options=["--call", len(job.read_log("--rank", 0))])
