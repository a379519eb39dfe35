"""Memory that another process can write is reported while recording, and nothing else is."""
import pytest

from harness import get_unknown_mpi_argv


@pytest.mark.parametrize("scenario, cause", [
    ("file", "/common (from sharing), which process"),
    ("direct", "/common (from a direct system call)"),
    ("sysv", "mapped SysV segment"),
    ("memfd", "memfd:scratch"),
    ("changed", "/table (from sharing), which"),
    ("vm-write", "with process_vm_writev (from sharing)"),
])
def test_unsafe_memory_is_reported(sandbox, mpi, scenario, cause):
    job = sandbox.record(mpi, 2, mpi.build("sharing.c"), scenario)
    assert cause in job.result.stderr
    assert cause in sandbox.run_rrmpi("info", job.directory).stdout
    assert cause in sandbox.run_rrmpi("verify", job.directory, status=1).stdout


@pytest.mark.parametrize("scenario", ["unchanged", "unshared", "child"])
def test_safe_memory_is_not_reported(sandbox, mpi, scenario):
    job = sandbox.record(mpi, 2, mpi.build("sharing.c"), scenario)
    assert "mapped" not in job.result.stderr
    job.check_replay(2)


def test_unknown_mpi_gets_generic_settings_and_guard(sandbox, mpi):
    preload = get_unknown_mpi_argv()
    job = sandbox.record(mpi, 2, *preload, mpi.build("race.c"))
    assert job.query_json("info")["mpi"] == "Quince MPI 0.3"
    job.check_replay(2)
    assert "/common" in sandbox.record(mpi, 2, *preload, mpi.build("sharing.c"), "file").result.stderr
