"""Ordinary jobs record, and replay with the same output."""
import itertools

import pytest

from harness import (BUILD, FULL, MATRIX, MPICH, RRMPI, TEST_DIRECTORY, TEST_SSH, Job, choose_by_mode,
                     get_unknown_mpi_argv, sample_cases)

PROGRAMS = {"hello": ["hello.c"], "race": ["race.c"], "bench": ["bench.c", "halo", 20, 8192]}


def build_command(mpi, name):
    source, *arguments = PROGRAMS[name]
    return [mpi.build(source), *arguments]


@pytest.mark.on()
def test_record_and_replay_hello(sandbox, mpi):
    sandbox.record(mpi, 2, mpi.build("hello.c")).check_replay(2)


@pytest.mark.parametrize("mpi, name, rank_count", sample_cases(itertools.product(MPICH, PROGRAMS, [1, 2, 4, 8]), 7),
                         indirect=["mpi"])
def test_replay_with_each_rank_count(sandbox, mpi, name, rank_count):
    sandbox.record(mpi, rank_count, *build_command(mpi, name)).check_replay(rank_count)


@pytest.mark.parametrize(
    "mpi, name, rank_count, options",
    sample_cases(itertools.product(MPICH, PROGRAMS, [1, 2, 4, 8], ["", "-n"]), 25), indirect=["mpi"])
def test_record_with_preload_only(sandbox, mpi, name, rank_count, options):
    """Records without the wrapper. `rrmpi rr` runs rr, in counterless mode if there is no branch counter."""
    job = Job(sandbox, sandbox.directory / "traces")
    job.result = sandbox.run(
        *mpi.get_launch_argv(rank_count), RRMPI, "rr", "record", *options.split(), *build_command(mpi, name),
        env={**mpi.environment, "RRMPI_NO_SHM": "1", "LD_PRELOAD": str(BUILD / "librrmpi.so"),
             "_RR_TRACE_DIR": str(job.directory)})
    job.check_replay(rank_count)


@pytest.mark.on(*(MATRIX["mpi"] if FULL else ["mpich4-ucx", "mpich5"]))
def test_record_on_loopback_only_host(sandbox, mpi):
    isolate = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-ec",
               'mount -t sysfs sysfs /sys; PATH=$PATH:/usr/sbin:/sbin ip link set lo up; exec "$@"', "-"]
    sandbox.record(mpi, 2, mpi.build("race.c"), argv_prefix=isolate).check_replay(2)


@pytest.mark.parametrize("known", [True, False])
def test_finalize_does_not_hang_over_tcp(sandbox, mpi, known):
    for _ in range(choose_by_mode(8, 100)):
        job = sandbox.record(mpi, 4, *[] if known else get_unknown_mpi_argv(), mpi.build("hello.c"), timeout=60)
        assert job.result.stdout.count("add up to 6") == 4
        job.remove()


@pytest.mark.on("mpich4-ucx")
def test_replay_fails_without_shim(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("hello.c"), argv_prefix=[TEST_DIRECTORY / "hosts.sh", 1, TEST_SSH, "h1"],
                         env={"RRMPI_NO_SHM": "0", "UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "eth0"})
    assert job.result.stdout.count("hello from rank") == 2
    assert not job.query_json("verify", status=1)["ok"]


@pytest.mark.on()
def test_listens_on_loopback_only(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("inspect.c"))
    assert {address for _, address in job.get_inspected_values("listens")} - {"::1"} == {"127.0.0.1"}
    assert {rank for rank, _ in job.get_inspected_values("ring")} == {0, 1}


def test_replay_computing_and_spinning_threads(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build("spinning_threads.c"))
    assert job.result.stdout.startswith("6 increments")
    job.check_replay(1)
