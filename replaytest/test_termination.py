"""However a job terminates, every rank's trace is finalized and replays, and no process remains."""
import os
import random
import signal
import subprocess
from pathlib import Path

import pytest

from harness import FULL, MATRIX, RRMPI, choose_by_mode, sample_cases, wait_until

# For each scenario: the verdict of `rrmpi explain`, and a substring of its report.
FAILURES = {"segfault": ("crash", "SIGSEGV"), "abort": ("crash", "SIGABRT"),
            "mpi-abort": ("abort", "MPI_Abort with code 9"), "exit": ("exit", "status 7")}
# After MPI_Abort, the exit status depends on a race between the rank and its launcher.
EXIT_STATUSES = {"segfault": "SIGSEGV", "abort": "SIGABRT", "exit": "exit 7"}
LAUNCHERS = list(MATRIX["mpi"]) if FULL else ["debian-mpich"]


def get_exit_statuses(job):
    return [rank["ending"] for rank in job.query_json("info")["ranks"]]


def start_waiting_job(sandbox, mpi, scenario="wait"):
    job = sandbox.create_job()
    launcher = sandbox.start(*mpi.get_launch_argv(4), *job.get_record_argv(), mpi.build("termination.c"), scenario,
                             env=mpi.environment)
    for _ in range(4):
        assert "is ready" in launcher.stdout.readline()
    return job, launcher


def check_finalized(sandbox, job):
    sandbox.assert_no_processes()
    job.verify(4)
    assert job.replay(3) == "rank 3 is ready\n"


@pytest.mark.parametrize(
    "mpi, scenario", [(name, scenario) for name in LAUNCHERS for scenario in FAILURES]
    + [("intel", "segfault"), ("openmpi5", "segfault")] * (not FULL), indirect=["mpi"])
def test_finalize_traces_after_rank_failure(sandbox, mpi, scenario):
    job = sandbox.record(mpi, 4, mpi.build("termination.c"), scenario, status=None)
    assert job.result.returncode != 0
    check_finalized(sandbox, job)
    verdict, phrase = FAILURES[scenario]
    report = job.query_json("explain")
    assert (report["verdict"], report["culprits"]) == (verdict, [1]) and phrase in report["summary"]
    if scenario != "mpi-abort":
        assert get_exit_statuses(job)[1] == EXIT_STATUSES[scenario]


@pytest.mark.on(*LAUNCHERS)
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGUSR1", "SIGKILL"])
def test_finalize_traces_after_signal_to_launcher(sandbox, mpi, name):
    """SIGINT goes to the launcher's process group, as Ctrl-C does."""
    job, launcher = start_waiting_job(sandbox, mpi)
    (os.killpg if name == "SIGINT" else os.kill)(launcher.pid, signal.Signals[name])
    sandbox.wait_for_exit(launcher, status=None)
    check_finalized(sandbox, job)


@pytest.mark.parametrize("name", sample_cases(["SIGKILL", "SIGTERM", "SIGUSR1"], 2))
def test_finalize_traces_after_signal_to_each_rank(sandbox, mpi, name):
    job, launcher = start_waiting_job(sandbox, mpi, "compute")
    commands = {pid: Path(f"/proc/{pid}/cmdline").read_text().split("\0") for pid in sandbox.list_processes()}
    parents = {pid: int(Path(f"/proc/{pid}/stat").read_text().split()[3]) for pid in commands}
    recorders = [pid for pid, argv in commands.items() if argv[:2] == [str(RRMPI), "record"]]
    wrappers = [pid for pid in recorders if parents[pid] not in recorders]
    assert len(wrappers) == 4
    for pid in wrappers:
        try:
            os.kill(pid, signal.Signals[name])
        except ProcessLookupError:
            pass  # the launcher has already killed it
    sandbox.wait_for_exit(launcher, status=None)
    check_finalized(sandbox, job)
    assert f"{name} from the launcher" in get_exit_statuses(job)


def test_keep_trace_when_rr_prints_after_launcher_exit(sandbox):
    """rr prints when its tracee is killed unexpectedly. Here RR_LOG makes it print at the program's exit."""
    job = sandbox.create_job()
    wrapper = sandbox.start(*job.get_record_argv(), "sh", "-c", "echo ready; read line", env={"RR_LOG": "Task:debug"},
                            stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
    next(line for line in wrapper.stdout if line.endswith("ready\n"))
    wait_until(lambda: all(Path(f"/proc/{pid}/stat").read_text().split()[2] == "S" for pid in sandbox.list_processes()),
               "rr and the program are blocked")
    wrapper.stdout.close()
    wrapper.kill()
    wrapper.wait()
    sandbox.assert_no_processes()
    job.verify(1)


def test_stop_job_at_timeout(sandbox, mpi):
    job = sandbox.create_job()
    job.result = sandbox.run_rrmpi("run", "-n", 4, "-o", job.directory, "--timeout", 8,
                                   mpi.build("deadlock.c"), status=124)
    sandbox.assert_no_processes()
    job.verify(4)
    assert job.replay(0) == "rank 0 waits for rank 3\n"
    assert job.query_json("info")["timed_out"]


@pytest.mark.parametrize("scenario", ["before-init", "during-finalize"])
@pytest.mark.parametrize("mpi, options", [
    ("debian-mpich", []), ("debian-mpich", ["-disable-auto-cleanup"]),
    *sample_cases([("openmpi5", []), ("mpich5", ["-disable-auto-cleanup"]), ("intel", [])], 3)],
                         indirect=["mpi"])
def test_finalize_traces_after_exit_during_init_or_finalize(sandbox, mpi, options, scenario):
    generator = random.Random(1)
    for _ in range(choose_by_mode(1, 100 if mpi.name == "debian-mpich" else 10)):
        job = sandbox.create_job()
        job.result = sandbox.run(*mpi.get_launch_argv(3), *options, *job.get_record_argv(), mpi.build("termination.c"),
                                 scenario,
                                 generator.randrange(300000), env=mpi.environment, status=None, timeout=45)
        sandbox.assert_no_processes()
        job.verify(3)
        assert get_exit_statuses(job)[1] == "exit 7"
        job.remove()
