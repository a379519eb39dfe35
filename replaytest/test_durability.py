"""A recording survives SIGKILL to every process, other signals, an interrupted finalization and resource limits."""
import json
import os
import random
import signal
import socket
import time
from pathlib import Path

import pytest

from harness import (RRMPI, TEST_DIRECTORY, choose_by_mode, compile_program, get_private_mount_argv, sample_cases,
                     wait_until)

STATE_FILE = "rrmpi-unwritten"


def start_job(sandbox, mpi, rank_count, *arguments, ready_text="is ready"):
    """Returns once every rank has printed `ready_text`. With one rank, there is no launcher."""
    job = sandbox.create_job()
    output_path = sandbox.directory / "output"
    with output_path.open("w") as output:
        job.process = sandbox.start(*(mpi.get_launch_argv(rank_count) if rank_count > 1 else []),
                                    *job.get_record_argv(), mpi.build("durability.c"), *arguments, stdout=output,
                                    env=mpi.environment)
    job.read_output = output_path.read_text
    wait_until(lambda: job.read_output().count(ready_text) == rank_count, f"every rank has printed '{ready_text}'")
    return job


def send_signal(pids, number):
    for pid in pids:
        try:
            os.kill(pid, number)
        except ProcessLookupError:
            pass


def kill_job(sandbox, job, generator=random.Random(0)):
    """Sends SIGKILL to every process of the job, in a random order."""
    while pids := sandbox.list_processes():
        send_signal(generator.sample(pids, len(pids)), signal.SIGKILL)
    sandbox.wait_for_exit(job.process, status=None)


def read_metadata(job, rank):
    return json.loads((job.directory / f"rank-{rank}.json").read_text())


@pytest.mark.on("debian-mpich", "debian-openmpi")
@pytest.mark.parametrize("seed", range(choose_by_mode(1, 100)))
def test_recover_after_kill_at_random_time(sandbox, mpi, seed):
    """An odd seed counts from the start of main, so the kill may come during MPI_Init."""
    generator = random.Random(f"{mpi.name} {seed}")
    job = start_job(sandbox, mpi, 2, "mixed", "announce", ready_text="started" if seed % 2 else "is ready")
    time.sleep(generator.uniform(0, 0.7))
    kill_job(sandbox, job, generator)
    job.verify(2)
    assert not list(job.directory.glob(f"*/{STATE_FILE}"))
    rank = generator.randrange(2)
    recorded, replayed = ([line for line in text.splitlines(keepends=True)
                           if line.startswith(f"rank {rank} ") and line.endswith("\n")]
                          for text in (job.read_output(), job.replay(rank)))
    # The launcher may not have forwarded the last lines, and rr may not have recorded the last one.
    assert len(replayed) >= len(recorded) - 1 and replayed[:len(recorded)] == recorded[:len(replayed)]


def test_replay_buffered_calls_and_report_replay_end(sandbox, mpi):
    job = start_job(sandbox, mpi, 1, "compute")
    markers = sandbox.directory / "markers"
    wait_until(lambda: markers.exists() and markers.stat().st_size == 50, "the last marker is written")
    time.sleep(1)
    kill_job(sandbox, job)
    for command in "info", "explain":
        assert "Replay ends at the last saved system call" in sandbox.run_rrmpi(command, job.directory).stdout
    rank, = job.query_json("info")["ranks"]
    assert rank["durable"] and rank["started"] < rank["replay_end"] <= rank["ended"]
    assert rank["ending"] == "SIGKILL from the launcher"

    read_only = get_private_mount_argv(f"mount --bind -o ro {job.directory} {job.directory}")
    assert "Read-only file system" in sandbox.run(*read_only, RRMPI, "verify", job.directory, status=1).stdout
    sandbox.run(*read_only, RRMPI, "explain", job.directory)
    for process in [sandbox.start(RRMPI, "verify", job.directory) for _ in range(3)]:
        sandbox.wait_for_exit(process)
    assert "index=50" in job.run_gdb(0, "break write_marker if index == 50", "continue")


@pytest.mark.skipif(os.geteuid() != 0, reason="Slurm's daemons change user and groups")
@pytest.mark.parametrize("mpi, protocol, scenario", sample_cases(
    [(name, protocol, scenario) for name, protocol in [("mpich4-ucx", "pmi2"), ("debian-openmpi", "pmix")]
     for scenario in ("abort", "crash", "wait")], 4), indirect=["mpi"])
def test_keep_every_rank_under_slurm(sandbox, mpi, protocol, scenario):
    job = sandbox.create_job()
    cancel = 'until [ "$(grep -c ready output)" = 2 ]; do sleep 0.1; done; sleep 1; scancel -s KILL 1;'
    sandbox.run(TEST_DIRECTORY / "hosts.sh", 1, TEST_DIRECTORY / "slurm.sh", 1, "sh", "-c",
                f'"$@" >output & {cancel * (scenario == "wait")} wait', "-", "srun", f"--mpi={protocol}", "-n", 2,
                *["--kill-on-bad-exit"] * (protocol == "pmi2"), *job.get_record_argv(), mpi.build("durability.c"),
                scenario, env=mpi.environment)
    job.verify(2)
    assert [job.replay(rank) for rank in range(2)] == ["rank 0 is ready\n", "rank 1 is ready\n"]
    report = job.query_json("explain")
    if scenario != "wait":
        assert (report["verdict"], report["culprits"]) == (scenario, [1])
        assert "fail_rank_one" in [frame["function"] for frame in report["backtrace"]]
    if scenario == "abort":
        assert ", MPI_Abort (" in job.run_gdb(1, "set breakpoint pending on", "break MPI_Abort", "continue")


def test_deliver_signal_to_process_tree_once(sandbox, mpi):
    job = start_job(sandbox, mpi, 1, "signals")
    pids = sandbox.list_processes()
    for number, order in (signal.SIGUSR1, 1), (signal.SIGUSR2, -1), (signal.SIGXCPU, 1), (signal.SIGTERM, -1):
        send_signal(pids[::order], number)
    time.sleep(1.5)
    job.process.send_signal(signal.SIGUSR2)
    time.sleep(1.5)
    (sandbox.directory / "release").touch()
    sandbox.wait_for_exit(job.process)
    assert "USR1 1 USR2 2 XCPU 1 TERM 1" in job.read_output()
    assert job.replay(0) == job.read_output() and "replay_end" not in read_metadata(job, 0)


def test_survive_sigpipe_on_socket(sandbox):
    """RR_LOG makes rr print throughout."""
    job = sandbox.create_job()
    reader, writer = socket.socketpair()
    reader.close()
    with writer:
        sandbox.run(*job.get_record_argv(), "true", env={"RR_LOG": "Task:debug", "RRMPI_LOG": "quiet"}, stderr=writer)
    assert "replay_end" not in read_metadata(job, 0)
    job.verify(1)


@pytest.mark.parametrize("call_index", sample_cases(range(1, 8), 3))
def test_resume_interrupted_finalization(sandbox, mpi, call_index):
    job = sandbox.create_job()
    sandbox.run(*job.get_record_argv(), mpi.build("hello.c"), status=None,
                env={"LD_PRELOAD": str(compile_program("kill_finalizer.c", ["-shared", "-fPIC"])),
                     "KILL_AT_CALL": str(call_index), "KILL_AFTER_FILE": str(job.directory / "rank-0/version")})
    assert "digests" not in read_metadata(job, 0)
    assert job.query_json("explain")["verdict"] == "ok"
    job.verify(1)
    assert read_metadata(job, 0)["exit"] == 0


def test_keep_trace_on_full_disk_without_fallocate(sandbox):
    job = sandbox.create_job()
    job.directory.mkdir()
    result = sandbox.run(
        *get_private_mount_argv(f"mount -t tmpfs -o size=40m tmpfs {job.directory}"), "sh", "-c",
        f'"$@"; {RRMPI} verify {job.directory}', "-", compile_program("deny_syscall.c"), "fallocate",
        *job.get_record_argv(), "dd", "if=/dev/urandom", "of=/dev/null", "bs=1M")
    assert "No space left on device. What it has recorded replays" in result.stderr
    assert "1 of 1 ranks replay" in result.stdout


@pytest.mark.on("debian-openmpi")
def test_run_background_children_to_their_end(sandbox, mpi):
    """The children cannot exit before the job has ended and its recording has been verified.

    Hydra would wait for them, also natively, because they inherit its descriptors.
    """
    child = "(until [ -e release ]; do sleep 0.3; done; /bin/echo done >>results) >/dev/null 2>&1 </dev/null &"
    job = sandbox.record(mpi, 2, mpi.build("durability.c"), "system", child)
    job.verify(2)
    assert job.query_json("explain")["verdict"] == "ok" and "replay_end" not in read_metadata(job, 0)
    (sandbox.directory / "release").touch()
    sandbox.assert_no_processes()
    assert (sandbox.directory / "results").read_text() == "done\n" * 2
    job.verify(2)


@pytest.mark.parametrize("target", ["program", "wrapper"])
def test_end_job_when_stopped_program_is_killed(sandbox, mpi, target):
    job = start_job(sandbox, mpi, 1, "signals")
    pid = read_metadata(job, 0)["pid"]
    os.kill(pid, signal.SIGSTOP)
    time.sleep(0.5)
    assert Path(f"/proc/{pid}/stat").read_text().split()[2] == "t"
    os.kill(pid if target == "program" else job.process.pid, signal.SIGKILL)
    sandbox.wait_for_exit(job.process, status=-signal.SIGKILL, timeout=30)
    wait_until(lambda: not sandbox.list_processes(), "all processes have exited", timeout=30)
    job.verify(1)


@pytest.mark.parametrize("limit", ["-n 1000", "-f 1000"])
def test_name_limit_that_prevents_recording(sandbox, limit):
    result = sandbox.run("sh", "-c", f'ulimit {limit}; exec "$@"', "-", RRMPI, "record", "true", status=1)
    assert f"(ulimit {limit[:2]})" in result.stderr and "FATAL" not in result.stderr


def test_name_file_size_limit_that_ends_recording(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("bench.c"), "pingpong", 10**6, 1 << 20, status=None,
                         argv_prefix=["bash", "-c", 'ulimit -f 40000; exec "$@"', "-"])
    assert "(ulimit -f) of 40000 KiB" in job.result.stderr
    assert "ulimit -f" in job.query_json("explain")["summary"]
    job.verify(2)
