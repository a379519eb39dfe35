"""A recorded program behaves as it does natively, or the run and `explain` say what differed."""
import os
import re

import pytest

from harness import FULL, MATRIX, TEST_DIRECTORY, choose_by_mode
from test_gpu import get_mock_devices_argv

DIFFERENCE = "nlike in a native run"
EAGER_MPIS = choose_by_mode(["debian-mpich", "mpich4-ofi", "debian-openmpi"], list(MATRIX["mpi"]))


def run_natively(sandbox, mpi, rank_count, *command, env=None):
    return sandbox.run(*mpi.get_launch_argv(rank_count), *command, env={**mpi.environment, **(env or {})}).stdout


def find_line(program, marker):
    """Returns "program:N" for the line of programs/`program` that ends with the comment `marker`."""
    lines = (TEST_DIRECTORY / "programs" / program).read_text().splitlines()
    [number] = [index + 1 for index, line in enumerate(lines) if line.endswith(f"/* {marker} */")]
    return f"{program}:{number}"


def compare_eager_limits(sandbox, mpi, env=None):
    os.mkfifo(sandbox.directory / "fifo")
    command = [mpi.build("eager_sends.c"), "fifo"]
    expected = run_natively(sandbox, mpi, 2, *command, env=env).splitlines()
    job = sandbox.record(mpi, 2, *command, env=env)
    # No setting of Intel MPI limits a send to self.
    compared_count = 1 if mpi.name == "intel" else 2
    assert len(expected) == 2 and job.result.stdout.splitlines()[:compared_count] == expected[:compared_count]
    return job


@pytest.mark.on(*EAGER_MPIS)
def test_sends_complete_as_they_do_natively(sandbox, mpi):
    compare_eager_limits(sandbox, mpi).verify(2)


@pytest.mark.on(*choose_by_mode(["debian-openmpi"], ["debian-mpich", "mpich4-ofi", "mpich5", "debian-openmpi"]))
def test_eager_limit_within_a_host_of_a_larger_job(sandbox, mpi):
    os.mkfifo(sandbox.directory / "fifo")
    command = [mpi.build("eager_sends.c"), "fifo"]
    job = sandbox.create_job()
    result = sandbox.run(TEST_DIRECTORY / "hosts.sh", 2, *mpi.get_multihost_argv(["h1", "h1", "h2"]),
                         *job.get_record_argv(), *command, env=mpi.environment)
    assert result.stdout == run_natively(sandbox, mpi, 2, *command)


@pytest.mark.on("openmpi5", *["mpich5"] * FULL)
def test_eager_limit_follows_shared_memory_setting(sandbox, mpi):
    job = compare_eager_limits(sandbox, mpi, {"OMPI_MCA_btl_sm_eager_limit": "20k",
                                              "MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_CELL_SIZE": "20480"})
    assert 20000 < int(job.result.stdout.split()[1]) < 20480


@pytest.mark.parametrize("cpu_count", [1, None])
def test_program_sees_native_cpu_counts(sandbox, mpi, cpu_count):
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cpu_count]))
    program = mpi.build("observe_host.c", "-fopenmp")
    job = sandbox.record(mpi, 1, program, "cpus", argv_prefix=["taskset", "-c", cpus])
    assert job.result.stdout == run_natively(sandbox, mpi, 1, "taskset", "-c", cpus, program, "cpus")
    job.check_replay(1)


def test_cpu_counts_can_exceed_the_maximum_of_rr(sandbox, mpi):
    job = sandbox.record(mpi, 1, "env", "_RRMPI_ALLOWED_CPUS=192", "_RRMPI_ONLINE_CPUS=384",
                         mpi.build("observe_host.c", "-fopenmp"), "cpus")
    assert re.fullmatch(r"threads \d+, allowed 192, online 384 384\n", job.result.stdout)


@pytest.mark.on("debian-mpich", *["debian-openmpi", "intel", "mpich5-abi"] * FULL)
def test_observed_differences_are_reported_once(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("observe_host.c", "-fopenmp"), "threads", "node")
    assert job.query_json("explain")["differences"] == {"node_layout": [0, 1], "serialised_threads": [1]}
    for output in job.result.stderr, sandbox.run_rrmpi("explain", job.directory).stdout:
        assert output.count(DIFFERENCE) == 2
        assert "another node layout" in output and "threads were serialised" in output


@pytest.mark.on("debian-openmpi", *["intel", "mpich4-ucx"] * FULL)
def test_unobserved_differences_are_not_reported(sandbox, mpi):
    """MPI's own threads do not count, a single rank is alone natively too, and there is no device to hide."""
    job = sandbox.record(mpi, 1, mpi.build("observe_host.c", "-fopenmp"), "node")
    assert DIFFERENCE not in job.result.stderr + sandbox.run_rrmpi("explain", job.directory).stdout


@pytest.mark.parametrize("device_files, expected", [
    ("other", {}), ("kfd nvidiactl infiniband/uverbs0", {"hidden_gpu": [0], "hidden_rdma": [0]})])
def test_hidden_devices_are_reported_if_present(sandbox, mpi, device_files, expected):
    job = sandbox.record(mpi, 1, mpi.build("observe_host.c", "-fopenmp"), "gpu", "rdma",
                         argv_prefix=get_mock_devices_argv(device_files))
    assert job.result.stdout == "GPUs -1 -1\n0 RDMA devices\n"
    assert job.query_json("explain")["differences"] == expected


def test_call_in_delete_callback_is_not_an_early_exit(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("observe_host.c", "-fopenmp"), "callback")
    assert job.result.stdout == "total 1\n" * 2
    assert not (job.directory / ".left-early").is_symlink()
    assert job.query_json("explain")["verdict"] == "ok"


def test_backtrace_does_not_wait_for_guard(sandbox, mpi):
    """gfortran's runtime maps every library several times to print a backtrace."""
    job = sandbox.record(mpi, 1, mpi.build("fortran_stop.f90"), status=None)
    assert "fortran_stop.f90:7" in job.result.stderr and job.query_json("explain")["verdict"] == "exit"
    events = sandbox.run_rrmpi("rr", "dump", job.directory / "rank-0").stdout
    assert events.count("SYSCALL: connect' (state:EXITING") < 40
    job.verify(1)


@pytest.mark.parametrize("sanitizer, error, report", [
    ("address", "overflow", "heap-buffer-overflow"), ("undefined", "undefined", "signed integer overflow"),
    ("leak", "leak", "LeakSanitizer")])
def test_sanitizer_report_is_explained(sandbox, mpi, sanitizer, error, report):
    sandbox.environment["HWLOC_PLUGINS_PATH"] = "none"  # they leak, natively too
    job = sandbox.record(mpi, 1, mpi.build("sanitized.c", f"-fsanitize={sanitizer}"), error, status=None)
    for output in job.result.stderr, sandbox.run_rrmpi("explain", job.directory).stdout:
        assert report in output and find_line("sanitized.c", error) in output
    job.verify(1)


@pytest.mark.on("debian-openmpi")
def test_record_with_thread_sanitizer(sandbox, mpi):
    # Open MPI is not instrumented, so its own locks look like errors.
    job = sandbox.record(mpi, 1, mpi.build("sanitized.c", "-fsanitize=thread"), "none",
                         env={"TSAN_OPTIONS": "report_bugs=0"})
    job.check_replay(1)
