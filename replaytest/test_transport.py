"""The transport preserves socket semantics, and its payload logs replay from any file system."""
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest

from harness import FULL, MATRIX, RRMPI, Job, choose_by_mode, compile_program

HALO = ["halo", 30, 100000]
MIXED = ["nonblocking", "wildcards", "persistent", "collectives", "types", "windows"]


@pytest.mark.on("mpich4-ofi")
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("local", ["ring", "socket"])
def test_transport_preserves_socket_semantics(sandbox, mpi, local):
    provider = compile_program("provider.c", ["-shared", "-fPIC", "-Wl,-soname,libtest-fi.so"])
    shutil.copy(provider, sandbox.directory / "libtest-fi.so")
    program = mpi.build("streams.c", libraries=[provider])
    seeds = choose_by_mode(32, 800)
    job = sandbox.record(mpi, 2, program, 0, seeds, timeout=60 + 2 * seeds,
                         env={"LD_LIBRARY_PATH": str(sandbox.directory), "RRMPI_LOCAL": local})
    outcomes = {"own socket": [], f"mpi {local}": []}
    for line in sorted(job.result.stdout.splitlines()):
        kind, outcome = line.split(": ", 1)
        outcomes[kind].append(outcome)
    assert len(outcomes["own socket"]) == 2 * seeds and outcomes[f"mpi {local}"] == outcomes["own socket"]
    assert "corrupt" not in job.result.stdout
    job.check_replay(2)


VARIANTS = ["socket", "signals", "chaos"]


@pytest.mark.parametrize("mpi, variant", [
    (name, variant) for row, name in enumerate(MATRIX["mpi"]) for column, variant in enumerate(VARIANTS)
    if FULL or variant == "signals" or row == 4 * column], indirect=["mpi"])
def test_replay_transport_variants(sandbox, mpi, variant):
    sampler = compile_program("sampler.c", ["-shared", "-fPIC"])
    job = sandbox.record(mpi, 3, mpi.build("features.c", "-fopenmp"), *MIXED,
                         options=["--chaos"] * (variant == "chaos"),
                         env={"socket": {"RRMPI_LOCAL": "socket"}, "chaos": {},
                              "signals": {"LD_PRELOAD": str(sampler)}}[variant])
    assert job.result.stdout.count("passed") == 3 * len(MIXED)
    assert ("sampler: " in job.result.stderr) == (variant == "signals")
    job.check_replay(3)


@pytest.mark.on("mpich4-ucx")
@pytest.mark.timeout(1800)
def test_transfer_gigabytes_in_bounded_memory(sandbox, mpi):
    """The rings fill thousands of times, and under --full their positions wrap."""
    def measure_peak_kilobytes(iterations):
        job = sandbox.record(mpi, 2, "time", "-f", "%M", "-ao", "peaks", mpi.build("bench.c", "-O2"), "pingpong",
                             iterations, 1 << 20, timeout=choose_by_mode(90, 600))
        job.check_replay(2)
        job.remove()
        return max(map(int, (sandbox.directory / "peaks").read_text().split()[-2:]))

    assert measure_peak_kilobytes(choose_by_mode(1000, 10000)) < measure_peak_kilobytes(1) + 8192


def test_rotate_payload_logs(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("bench.c", "-O2"), "pingpong", 20000, 4000)
    full_logs = [log for log in job.directory.glob("rank-1/rrmpi-log-*") if not log.stat().st_mode & stat.S_IWUSR]
    assert len(full_logs) >= 2
    job.check_replay(2)


@pytest.mark.on("mpich4-ofi")
@pytest.mark.timeout(1800)
def test_replay_many_ranks(sandbox, mpi):
    rank_count = choose_by_mode(16, 64)
    sandbox.record(mpi, rank_count, mpi.build("bench.c"), "alltoall", 5, 8192,
                   timeout=10 * rank_count).check_replay(rank_count)


def test_local_socket_uses_no_ring(sandbox, mpi):
    assert not sandbox.record(mpi, 2, mpi.build("inspect.c"),
                              env={"RRMPI_LOCAL": "socket"}).get_inspected_values("ring")


def record_into(sandbox, mpi, directory, **options):
    job = Job(sandbox, Path(directory) / "job")
    job.result = sandbox.run(*mpi.get_launch_argv(2), *job.get_record_argv(), mpi.build("bench.c"), *HALO, **options)
    return job


@pytest.mark.parametrize("parent_directory, env", [("/dev/shm", {}), ("/tmp", {}), ("/var/tmp", {}),
                                                   ("/var/tmp", {"RR_COPY_ALL_FILES": "1"})])
def test_record_in_each_temporary_directory(sandbox, mpi, parent_directory, env):
    with tempfile.TemporaryDirectory(dir=parent_directory) as directory:
        record_into(sandbox, mpi, directory, env=env).check_replay(2)


def record_in_mount(sandbox, mount_command, mpi, *arguments):
    """Records onto a file system in a private mount namespace, and verifies it there."""
    job = sandbox.create_job()
    job.directory.mkdir()
    script = f'''{mount_command} {job.directory} || exit
        "$@" || echo the job failed
        cp -r {job.directory}/job copy
        {RRMPI} verify {job.directory}/job'''
    as_root = ["--map-root-user"] * (os.geteuid() != 0)
    job.result = sandbox.run("unshare", *as_root, "--mount", "sh", "-c", script, "-", *mpi.get_launch_argv(2), RRMPI,
                             "record", "-o", job.directory / "job", mpi.build("bench.c"), *arguments)
    assert "2 of 2 ranks replay" in job.result.stdout
    job.directory = sandbox.directory / "copy"
    return job


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a loop device")
@pytest.mark.parametrize("kind", ["xfs", "btrfs"])
def test_record_on_reflink_file_systems(sandbox, mpi, kind):
    if kind not in Path("/proc/filesystems").read_text():
        pytest.skip(f"this kernel has no {kind}")
    job = record_in_mount(sandbox,
                          f"truncate -s 400M disk && PATH=$PATH:/sbin mkfs.{kind} -q disk && mount -o loop disk",
                          mpi, *HALO)
    assert job.replay(0).startswith("RESULT") and job.replay(0) in job.result.stdout


@pytest.mark.parametrize("arguments", [["pingpong", 10**6, 1 << 20], ["pingpong", 10**9, 512]])
def test_full_disk_terminates_job_and_keeps_recording(sandbox, mpi, arguments):
    job = record_in_mount(sandbox, "mount -t tmpfs -o size=160m tmpfs", mpi, *arguments)
    assert "the job failed" in job.result.stdout and "No space left on device" in job.result.stderr
    assert "SIGBUS" not in sandbox.run_rrmpi("info", job.directory).stdout


@pytest.mark.quick
def test_replay_after_move_copy_and_rr_pack(sandbox, mpi):
    job = record_into(sandbox, mpi, sandbox.directory)
    job.directory = job.directory.rename(sandbox.directory / "moved")
    job.check_replay(2)
    sandbox.run("cp", "-r", "moved", "copied")
    job.remove()
    job.directory = sandbox.directory / "copied"
    job.check_replay(2)
    for rank in range(2):
        sandbox.run_rrmpi("rr", "pack", job.directory / f"rank-{rank}")
    job.check_replay(2)


@pytest.mark.parametrize("corruption", ["changed", "truncated", "removed"])
def test_reject_corrupt_payload_log(sandbox, mpi, corruption):
    job = record_into(sandbox, mpi, sandbox.directory)
    log = max((job.directory / "rank-1").glob("rrmpi-log-*"), key=lambda path: path.stat().st_size)
    content = bytearray(log.read_bytes())
    content[len(content) // 2] ^= 1
    log.unlink()
    if corruption != "removed":
        log.write_bytes(content if corruption == "changed" else content[:len(content) // 3])
    assert str(log) in sandbox.run_rrmpi("verify", job.directory, status=1).stdout
    assert str(log) in sandbox.run_rrmpi("replay", job.directory, "--rank", 1, "--autopilot", status=1).stderr


def test_replay_signals_delivered_in_loop(sandbox, mpi):
    """bench.c generates a million random numbers, and then relaxes its cells, with no system call."""
    job = sandbox.record(mpi, 2, mpi.build("bench.c"), "halo", 1000, 8,
                         env={"LD_PRELOAD": str(compile_program("sampler.c", ["-shared", "-fPIC"]))})
    assert job.result.stderr.count("sampler: ") == 2
    job.check_replay(2)
