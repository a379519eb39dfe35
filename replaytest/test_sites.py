"""Libraries, launchers and settings that clusters have."""
import os
from pathlib import Path

import pytest

from harness import FULL, RRMPI, Job, get_unknown_mpi_argv, sample_cases

DATA_HOME = os.environ.get("XDG_DATA_HOME", Path.home() / ".local/share")
# The variables that each launcher sets. Here Flux runs inside a Slurm step.
MOCK_LAUNCHERS = {
    "flux": "FLUX_JOB_ID=$id FLUX_TASK_RANK=$rank FLUX_JOB_SIZE=2 FLUX_JOB_NNODES=1 "
            "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0 SLURM_JOB_ID=7 SLURM_STEP_ID=0",
    "pals": "PALS_APID=$id PALS_RANKID=$rank PALS_LOCAL_SIZE=2 PMI_SIZE=2",
}


@pytest.mark.parametrize("launcher", sample_cases(MOCK_LAUNCHERS, 2))
def test_separate_jobs_of_launcher(sandbox, launcher):
    """The ranks start in an order that mixes two jobs unless their ids are read."""
    for job_id, rank in [("a", 0), ("b", 1), ("a", 1), ("b", 0)]:
        sandbox.run("sh", "-c", f'id={job_id} rank={rank}; {MOCK_LAUNCHERS[launcher]} exec "$@"', "-",
                    RRMPI, "record", "echo", job_id, rank)
    outputs = [Job(sandbox, path).replay_all() for path in (sandbox.directory / "recordings").glob("job-*")]
    assert sorted(outputs) == [["a 0\n", "a 1\n"], ["b 0\n", "b 1\n"]]


@pytest.mark.skipif(not FULL, reason="runs under --full")
def test_record_under_flux_variables(sandbox, mpi):
    script = f'id=a rank=$PMI_RANK; unset MPI_LOCALNRANKS; {MOCK_LAUNCHERS["flux"]} exec "$@"'
    job = sandbox.create_job()
    job.result = sandbox.run(*mpi.get_launch_argv(2), "sh", "-c", script, "-", *job.get_record_argv(),
                             mpi.build("hello.c"))
    job.check_replay(2)


@pytest.mark.parametrize("mpi, version, name", sample_cases([
    ("debian-mpich", "MPI VERSION    : CRAY MPICH version 8.1.28.2 (ANL base 3.4a2)", "Cray MPICH 8.1.28.2"),
    ("debian-mpich", "Quince MPI 0.3", "Quince MPI 0.3"),
    ("debian-openmpi", "Quince MPI 0.3", "Quince MPI 0.3"),
], 2), indirect=["mpi"])
def test_pair_messages_of_derived_library(sandbox, mpi, version, name):
    job = sandbox.record(mpi, 2, *get_unknown_mpi_argv(), mpi.build("crash.c"), env={"TEST_MPI_VERSION": version})
    assert job.query_json("info")["mpi"] == name
    assert [call["match"] for call in job.read_log("--function", "recv")] == [{"rank": 1, "call": 2}]
    assert job.query_json("explain")["verdict"] == "ok"
    job.check_replay(2)


@pytest.mark.on(*sample_cases(["debian-openmpi", "openmpi5"], 2))
def test_override_site_parameter_file(sandbox, mpi):
    path = sandbox.directory / ".openmpi/mca-params.conf"
    path.parent.mkdir()
    path.write_text("btl_tcp_if_exclude = lo,docker0\nbtl = ^tcp\npml = ucx\nosc = ucx\n")
    sandbox.record(mpi, 2, mpi.build("hello.c"), env={"HOME": str(sandbox.directory),
                   "XDG_DATA_HOME": str(DATA_HOME)}).check_replay(2)
