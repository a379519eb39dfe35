"""rrmpi diff, on runs whose first difference is known."""
import re
import subprocess

import pytest
from debugging import get_location
from harness import FULL

RELAXATION, WILDCARD = "diff/relaxation.c", "diff/wildcard.c"
STEP_COUNT = 2000
VARIED_CALL = 3 + 2 * (STEP_COUNT - 2)


def get_line(program, text):
    return int(get_location(program, text).split(":")[1])


def record_relaxation(sandbox, mpi, variation, rank_count=2, flag="-O0", **options):
    return sandbox.record(mpi, rank_count, mpi.build(RELAXATION, flag), STEP_COUNT, 4, variation, **options)


def compare_jobs(first, second, *options, status=1):
    return first.query_json("diff", second.directory, *options, status=status)


def test_value_differences_between_builds(sandbox, mpi):
    base = record_relaxation(sandbox, mpi, "none", flag="-O2")
    flipped = record_relaxation(sandbox, mpi, "bit")
    result = compare_jobs(base, flipped)
    assert (result["same"], result["kind"], result["rank"], result["call"]) == (False, "value", 1, VARIED_CALL)
    assert (result["type"], result["element"], result["different_values"]) == ("MPI_DOUBLE", 1, 1)
    assert (result["origin"]["rank"], result["origin"]["line"]) == (1, get_line(RELAXATION, "flips a bit"))
    assert result["runs"][0]["origin"]["function"] == "main"
    assert result["origin"]["file"].endswith("relaxation.c")
    first_value, second_value = (run["value"] for run in result["runs"])
    assert 0 < abs(first_value - second_value) < 1e-15

    # Every header has other padding and another pointer, and neither is a difference.
    result = compare_jobs(base, flipped, "--tolerance", " 1D-12 ", status=0)
    assert (result["same"], result["equal_messages"]) == (True, 2 + 4 * STEP_COUNT)
    locations = f"{get_location(RELAXATION, 'MPI_Sendrecv(')}, {get_location(RELAXATION, 'MPI_Allreduce(')}"
    assert compare_jobs(base, flipped, "--ignore", locations, status=0)["same"]


def test_different_calls_and_rank_counts(sandbox, mpi):
    base = record_relaxation(sandbox, mpi, "none")
    extra = record_relaxation(sandbox, mpi, "extra")
    text = sandbox.run_rrmpi("diff", base.directory, extra.directory, status=1).stdout
    assert re.search(rf"rank 1 made a different sequence of calls:\n.*call {VARIED_CALL}, MPI_Sendrecv .*\n"
                     rf".*call {VARIED_CALL}, MPI_Barrier at {get_location(RELAXATION, 'the extra call')}\n", text)

    serial = record_relaxation(sandbox, mpi, "large", rank_count=1)
    result = compare_jobs(base, serial)
    assert (result["kind"], result["call"], result["equal_messages"]) == ("value", VARIED_CALL + 1, STEP_COUNT - 2)
    assert result["runs"][0]["call"]["function"] == "MPI_Allreduce"
    assert compare_jobs(base, serial, "--absolute-tolerance", 1, status=0)["same"]

    for arguments, message in [([], "two recordings"), (["absent"], "absent"),
                               ([base.directory, "-t", "-1"], "not negative")]:
        assert message in sandbox.run_rrmpi("diff", base.directory, *arguments, status=2).stderr


def test_different_wildcard_match(sandbox, mpi):
    first, second = (sandbox.record(mpi, 3, mpi.build(WILDCARD), sender) for sender in (1, 2))
    result = compare_jobs(first, second)
    assert (result["kind"], result["rank"]) == ("match", 0)
    assert [(run["receive"]["peer"], run["value"]) for run in result["runs"]] == [(1, 12), (2, 21)]
    assert result["origin"]["line"] == get_line(WILDCARD, "depends on the order")


def test_reordered_replies_are_equal(sandbox, mpi):
    first, second = (sandbox.record(mpi, 3, mpi.build(WILDCARD), sender, "sum") for sender in (1, 2))
    result = compare_jobs(first, second)
    assert (result["kind"], result["rank"], result["call"], result["equal_messages"]) == ("match", 0, 2, 4)
    assert "value" not in result["runs"][0]


@pytest.mark.skipif(not FULL, reason="runs under --full")
@pytest.mark.on("debian-mpich", "debian-openmpi")
def test_cause_precedes_its_effects(sandbox, mpi):
    options = {"rank_count": 2, "options": ["--payloads", "none"]}
    base = record_relaxation(sandbox, mpi, "none", **options)
    text = sandbox.run_rrmpi("diff", base.directory, record_relaxation(sandbox, mpi, "large", **options).directory,
                             status=1).stdout
    assert "rank 1 sent a different value" in text and "Rank 0 also differs" in text
    result = compare_jobs(base, record_relaxation(sandbox, mpi, "exit", status=None))
    assert (result["kind"], result["rank"], result["call"]) == ("sequence", 1, VARIED_CALL)
    assert result["runs"][1]["call"] is None


def check_injected_faults(sandbox, mpi, source, program, operation_text):
    """The program passes each faulty value through a solver before it is sent."""
    base, flipped, invalid = (sandbox.record(mpi, 2, program, fault) for fault in ("none", "bit", "nan"))
    report = invalid.query_json("nan")
    assert (report["rank"], report["line"], report["cause"]) == (1, get_line(source, operation_text), "operation")
    for run, jobs in enumerate([(flipped, base), (base, flipped)]):
        result = compare_jobs(*jobs)
        origin = result["origin"]
        assert (origin["run"], origin["rank"], origin["line"]) == (run, 1, get_line(source, "flips a bit")), result
        assert result["runs"][1 - run]["origin"]["line"] == get_line(source, "the source"), result


@pytest.mark.skipif(not FULL, reason="runs under --full")
@pytest.mark.on("debian-mpich")
@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O3 -march=native"])
def test_trace_faults_in_fortran_solver(sandbox, mpi, flags):
    source = "nan/conduction.f90"
    check_injected_faults(sandbox, mpi, source, mpi.build(source, "-w", *flags.split()), "the square root")


@pytest.mark.skipif(not FULL, reason="runs under --full")
@pytest.mark.on("debian-openmpi")
def test_trace_faults_in_petsc(sandbox, mpi):
    source = "causes/petsc_heat.c"
    libraries = subprocess.check_output(["pkg-config", "--cflags", "--libs", "PETSc"], text=True).split()
    check_injected_faults(sandbox, mpi, source, mpi.build(source, "-O2", libraries=libraries), "the logarithm")
