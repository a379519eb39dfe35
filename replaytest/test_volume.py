"""Ranks that print, read or call MPI a lot, which must not cost a ptrace stop or much space for each operation."""
import os
import random
import signal
import time

import pytest

from harness import FULL, choose_by_mode, sample_cases, wait_until

SEGMENT_SIZE = 4 << 20


def count_traced_writes(job):
    return job.sandbox.run_rrmpi("rr", "dump", job.directory / "rank-0").stdout.count("SYSCALL: write'") // 2


def test_replay_burst_of_output(sandbox, mpi):
    """The output exceeds the pending records' file, and the last lines are still in it at the crash."""
    line_count = 6000
    job = sandbox.record(mpi, 1, mpi.build("volume.c", "-O0"), "mix", line_count, "crash", status=None)
    assert count_traced_writes(job) < line_count / 4
    redirected = (sandbox.directory / "redirected").read_text().splitlines()
    assert [int(line.split()[3]) for line in redirected if " step " in line] == list(range(3000, 3600))
    assert job.result.stdout.count(" step ") == line_count - 600
    job.verify(1)
    replayed = sandbox.run_rrmpi("replay", job.directory, "--rank", 0, "-a", status=None)
    for stream in "stdout", "stderr":
        assert ([line for line in getattr(replayed, stream).splitlines() if line.startswith("rank 0 ")] ==
                [line for line in getattr(job.result, stream).splitlines() if line.startswith("rank 0 ")])
    assert "rank 0" not in sandbox.run_rrmpi("rr", "replay", "-a", "-q", job.directory / "rank-0").stdout
    assert "rank 0 wrote 5999 to 2" in sandbox.run_rrmpi("explain", job.directory, status=None).stdout
    for text, step in sample_cases([("step 5503 ", 5503), ("wrote 1199 to 2", 1199)], 2):
        assert f"$1 = {step}\n" in job.run_gdb(0, "print step", options=["--output", text])


@pytest.mark.skipif(not FULL, reason="runs under --full")
def test_replay_burst_of_output_under_signals(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build("volume.c", "-O0"), "interrupt", 10000)
    assert count_traced_writes(job) < 2500 and int(job.result.stdout.split()[-2]) > 0
    job.check_replay(1)


def test_replay_large_reads(sandbox, mpi):
    """Half of the file is stored as it is, and half is compressed."""
    generator = random.Random(0)
    (sandbox.directory / "input").write_bytes(
        b"".join(generator.randbytes(3 << 20) + generator.randbytes(50).hex().encode() * 30000 for _ in range(8)))
    job = sandbox.record(mpi, 1, mpi.build("volume.c", "-O2"), "read", "input")
    (sandbox.directory / "input").unlink()
    assert (job.directory / "rank-0/data").stat().st_size < 32 << 20
    job.check_replay(1)


def list_journal_files(job):
    return sorted(path.name for path in job.directory.glob("rank-0/rrmpi-journal*"))


def test_compress_journal(sandbox, mpi):
    sandbox.environment["SERVICE_TOKEN"] = "5f1c9a7e3b2d4c68"  # so that pack searches the journal
    call_count = choose_by_mode(120000, 300000)
    job = sandbox.record(mpi, 1, mpi.build("bench.c", "-O2"), "allreduce", call_count, 8)
    assert list_journal_files(job) == ["rrmpi-journal", "rrmpi-journal.zst"]
    frames = job.directory / "rank-0/rrmpi-journal.zst"
    assert frames.stat().st_size < call_count * 10
    last_call, = job.read_log("--last", 1)
    assert last_call["function"] == "MPI_Finalize" and last_call["call"] > call_count
    job.verify(1)
    if FULL:
        sandbox.run_rrmpi("pack", job.directory, "-o", "job.tar.zst", "--no-sources")
        assert "MPI_Finalize" in sandbox.run_rrmpi("log", "job.tar.zst", "--last", 1,
                                                   env={"XDG_CACHE_HOME": str(sandbox.directory / "cache")}).stdout
    frames.write_bytes(frames.read_bytes()[:-1])
    assert "rrmpi-journal is damaged" in sandbox.run_rrmpi("log", job.directory, status=1).stderr


@pytest.mark.skipif(not FULL, reason="runs under --full")
@pytest.mark.parametrize("seed", range(5))
def test_read_journal_after_sigkill_during_compression(sandbox, mpi, seed):
    job = sandbox.create_job()
    launcher = sandbox.start(*mpi.get_launch_argv(1), *job.get_record_argv(), mpi.build("bench.c", "-O2"),
                             "allreduce", 10**9, 8, env=mpi.environment)
    wait_until(lambda: "rrmpi-journal.zst" in list_journal_files(job), "a segment has been compressed")
    time.sleep(random.Random(seed).uniform(0, 0.2))
    for pid in sandbox.list_processes():
        os.kill(pid, signal.SIGSTOP)
    sandbox.kill_processes()
    sandbox.wait_for_exit(launcher, status=None)
    sandbox.assert_no_processes()
    last_call, = job.read_log("--last", 1)
    assert last_call["function"] == "MPI_Allreduce" and last_call["call"] > SEGMENT_SIZE / 100
    job.verify(1)
