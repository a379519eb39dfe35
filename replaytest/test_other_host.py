"""A recording replays on a host that has neither the recording host's libraries nor its CPU numbers."""
import os
import signal

import pytest

from harness import FULL, RRMPI, Job, compile_program
from test_pack import get_hidden_mpi_argv, other_file_system  # noqa: F401 (a fixture)


@pytest.fixture
def job(sandbox, other_file_system):  # noqa: F811
    """rr cannot hard-link a library into this recording, which is also so for any unprivileged user."""
    return Job(sandbox, other_file_system / "job")


def test_verify_without_system_mpi(sandbox, mpi, job):
    sandbox.run_rrmpi("run", "-n", 2, "-o", job.directory, mpi.build("hello.c"))
    assert "2 of 2 ranks replay" in sandbox.run(*get_hidden_mpi_argv(), RRMPI, "verify", job.directory).stdout
    copies = list(job.directory.glob("rank-*/*libmpich*"))
    assert len(copies) == 2 and copies[0].samefile(copies[1])


def test_finalize_killed_job_without_system_mpi(sandbox, mpi, job):
    process = sandbox.start(RRMPI, "run", "-n", 1, "-o", job.directory, mpi.build("print_cpu.c"), "wait")
    line = process.stdout.readline()
    for pid in sandbox.list_processes():
        os.kill(pid, signal.SIGSTOP)  # so that no process survives the others and finalizes the trace
    sandbox.kill_processes()
    sandbox.wait_for_exit(process, status=None)
    sandbox.assert_no_processes()
    assert line.startswith("cpu ") and "digests" not in (job.directory / "rank-0.json").read_text()
    assert "1 of 1 ranks replay" in sandbox.run(*get_hidden_mpi_argv(), RRMPI, "verify", job.directory).stdout


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="requires two CPUs")
@pytest.mark.on(*[] if FULL else ["debian-mpich"])
def test_replay_without_recorded_cpu(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build("print_cpu.c"))
    recorded_cpu = int(job.result.stdout.split()[1])
    replay_cpu = min(os.sched_getaffinity(0) - {recorded_cpu})
    environment = {"LD_PRELOAD": str(compile_program("missing_cpu.c", ["-shared", "-fPIC"])),
                   "MISSING_CPU": str(recorded_cpu)}
    result = sandbox.run("taskset", "-c", replay_cpu, RRMPI, "replay", job.directory, "--autopilot", env=environment)
    assert result.stdout == job.result.stdout and (sandbox.directory / "rejected").exists()
