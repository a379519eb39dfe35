"""`mpi origin`, `explain` and `check` on partitioned transfers, persistent collectives and active-target epochs."""
import pytest

from debugging import get_line_pattern, run_gdb_steps
from harness import choose_by_mode, sample_cases
from test_causes import full_only
from test_check import list_expected_findings, summarize_findings
from test_explain import record_until_idle

SOURCE = "journal/persistent.c"
# With Open MPI 5, the partitioned transfer hangs without rrmpi too.
MPI_4_LIBRARIES = choose_by_mode(["debian-mpich"], ["debian-mpich", "mpich5"])
HANGS = {"unready_partition": ("deadlock", [0, 1]), "skipped_start": ("deadlock", [2]),
         "missing_post": ("deadlock", [1, 2]), "idle_origin": ("hang", [2])}


@full_only
@pytest.mark.on(*MPI_4_LIBRARIES)
def test_trace_correct_program(sandbox, mpi):
    job = sandbox.record(mpi, 3, mpi.build(SOURCE, "-O0", "-w"))
    assert job.query_json("check") == {"findings": [], "skipped": []}
    origins = [("received[1]", 1, "the first partition"), ("gathered[0]", 1, "the contribution"),
               ("received[6]", 1, "the second partition"), ("broadcast", 2, "the broadcast value"),
               ("maximum", 1, "the contribution"), ("cells[3]", 2, "the put value")]
    steps = [step for expression, rank, marker in origins for step in (
        (f"mpi origin {expression}", f"Rank {rank} wrote it at " + get_line_pattern(SOURCE, marker)), "mpi back")]
    run_gdb_steps(job, 0, *steps, options=["--call", len(job.read_log("--rank", 0))])


@pytest.mark.on(*MPI_4_LIBRARIES[:1])
def test_find_marked_errors(sandbox, mpi):
    job = sandbox.record(mpi, 3, mpi.build(SOURCE, "-O0", "-w"), "errors", status=None)
    assert summarize_findings(job.query_json("check", status=1)["findings"]) == list_expected_findings(SOURCE)


@pytest.mark.on(*MPI_4_LIBRARIES)
@pytest.mark.parametrize("hang", sample_cases(HANGS, len(HANGS)))
def test_explain_hang(sandbox, mpi, hang):
    report = record_until_idle(sandbox, mpi, 3, mpi.build(SOURCE, "-O0", "-w"), hang).query_json("explain")
    assert (report["verdict"], report["culprits"]) == HANGS[hang], report["summary"]
