"""Recording without payloads: group replay, restoring and streaming, and when senders fail."""
import json
import os
import random
import re
import signal
import time

import pytest

from harness import (FULL, MATRIX, RRMPI, TEST_DIRECTORY, choose_by_mode, get_private_mount_argv, sample_cases,
                     wait_until)

STEP_COUNT, MESSAGE_SIZE = 32, 300000
RECEIVED_SIZE = STEP_COUNT * MESSAGE_SIZE
SMALL_BUDGET = {"_RRMPI_PAYLOAD_BUDGET": "500000"}
PAGE_SIZE = 4096  # before the bytes in rrmpi-restored
CHOICES = ["auto", "all", "remote", "none"]
full_only = pytest.mark.skipif(not FULL, reason="runs under --full")


def build_command(mpi, scenario="", step_count=STEP_COUNT):
    return [mpi.build("exchange.c", "-O1", "-fno-inline"), step_count, MESSAGE_SIZE, scenario]


def record_exchange(sandbox, mpi, payloads, scenario="", rank_count=2, options=(), **run_options):
    """Under `auto`, the job exceeds its budget."""
    return sandbox.record(mpi, rank_count, *build_command(mpi, scenario), env=SMALL_BUDGET,
                          options=["--payloads", payloads, *options], **run_options)


def get_stored_size(job, rank):
    return sum(path.stat().st_size for path in job.directory.glob(f"rank-{rank}/rrmpi-log-*"))


def get_restored_path(job, rank):
    return job.directory / f"rank-{rank}/rrmpi-restored"


def get_recorded_lines(job, rank):
    """Returns what `rank` printed, without the launcher's own lines."""
    return [line for line in job.result.stdout.splitlines()
            if line.startswith(f"rank {rank} ") or (rank == 1 and line.startswith("last message"))]


def assert_omits_payloads(job, *ranks):
    for rank in ranks:
        assert get_stored_size(job, rank) < RECEIVED_SIZE / 4


@pytest.mark.quick
def test_restore_for_plain_rr_and_gdb(sandbox, mpi):
    job = record_exchange(sandbox, mpi, " Remote ")
    assert_omits_payloads(job, 0, 1)
    job.verify(2)
    assert job.query_json("info")["ranks"][1]["omitted_bytes"] > RECEIVED_SIZE
    assert get_restored_path(job, 1).stat().st_size == PAGE_SIZE
    unrestored = sandbox.run_rrmpi("rr", "replay", "-a", job.directory / "rank-1", status=None)
    assert unrestored.returncode != 0 and "Run 'rrmpi restore'" in unrestored.stderr

    assert job.query_json("restore", "--ranks", 1)["ranks"] == [{"rank": 1, "ok": True, "error": None}]
    assert get_restored_path(job, 0).stat().st_size == PAGE_SIZE
    (job.directory / "rank-0").rename(sandbox.directory / "sender")
    replayed = sandbox.run_rrmpi("rr", "replay", "-a", job.directory / "rank-1").stdout
    assert replayed.splitlines() == get_recorded_lines(job, 1)

    (sandbox.directory / "sender").rename(job.directory / "rank-0")
    output = job.run_gdb(0, "break finish_step if step == 31", "continue", "print/z hash", "mpi prev", "continue",
                         "print/z hash")
    assert re.findall(r"^\$\d = 0x(\w+)", output, re.M) == [get_recorded_lines(job, 0)[-1].split()[-1]] * 2


@pytest.mark.on(*(MATRIX["mpi"] if FULL else ["debian-openmpi"]))
@pytest.mark.parametrize("payloads", sample_cases(CHOICES, 4))
@pytest.mark.parametrize("scenario, options", sample_cases([("signals", []), ("", ["--chaos"])], 2),
                         ids=sample_cases(["signals", "chaos"], 2))
def test_replay_each_choice(sandbox, mpi, payloads, scenario, options):
    job = record_exchange(sandbox, mpi, payloads, scenario, choose_by_mode(2, 3), options)
    assert all((get_stored_size(job, rank) < RECEIVED_SIZE / 4) == (payloads != "all") for rank in (0, 1))
    job.check_replay(choose_by_mode(2, 3))


@pytest.mark.parametrize("options, environment", sample_cases([([], {}), (["--payloads", "all"], SMALL_BUDGET)], 2))
def test_store_all_within_budget(sandbox, mpi, options, environment):
    job = sandbox.record(mpi, 2, *build_command(mpi), options=options, env=environment)
    assert get_stored_size(job, 0) > RECEIVED_SIZE
    assert not [*job.directory.glob("*/rrmpi-trampoline"), *job.directory.glob(".stored-*")]
    assert job.query_json("restore")["ok"]


@full_only
@pytest.mark.on()
@pytest.mark.parametrize("payloads", ["remote", "none", "all"])
def test_replay_features_without_payloads(sandbox, mpi, payloads):
    features = ["nonblocking", "wildcards", "collectives", "types", "windows", "io"]
    job = sandbox.record(mpi, 3, mpi.build("features.c", "-fopenmp"), *features, options=["--payloads", payloads])
    omitted_sizes = [rank["omitted_bytes"] for rank in job.query_json("info")["ranks"]]
    assert [size > 0 for size in omitted_sizes] == [payloads != "all"] * 3
    job.verify(3)


def test_reject_invalid_choice(sandbox):
    message = sandbox.run_rrmpi("record", "--payloads", "some", "true", status=2).stderr
    assert "--payloads is 'some', but must be one of: auto, all, remote, none." in message


@full_only
def test_store_bytes_from_unrecorded_rank(sandbox, mpi):
    job = record_exchange(sandbox, mpi, "none", rank_count=3, options=["--ranks", "1-2"])
    assert get_stored_size(job, 1) > RECEIVED_SIZE
    assert_omits_payloads(job, 2)
    job.verify(2)


@pytest.mark.on()
@pytest.mark.parametrize("payloads", ["none", "remote"])
@full_only
def test_omit_payloads_on_two_hosts(sandbox, mpi, payloads):
    job = sandbox.create_job()
    hosts_argv = [TEST_DIRECTORY / "hosts.sh", 2]
    job.result = sandbox.run(*hosts_argv, *mpi.get_multihost_argv(["h1", "h1", "h2"]),
                             *job.get_record_argv("--payloads", payloads), *build_command(mpi), env=mpi.environment)
    assert_omits_payloads(job, 1)
    if payloads == "none":
        assert_omits_payloads(job, 0, 2)
        assert (job.directory / "rank-2/data").stat().st_size < RECEIVED_SIZE / 4
    job.verify(3)
    assert job.replay(2).splitlines() == get_recorded_lines(job, 2)


def test_distribute_over_launcher(sandbox, mpi):
    job = sandbox.create_job()
    hosts_argv = [TEST_DIRECTORY / "hosts.sh", 2]
    job.result = sandbox.run(*hosts_argv, *mpi.get_multihost_argv(["h1", "h1", "h2"]),
                             *job.get_record_argv("--payloads", "remote"), *build_command(mpi, step_count=16))
    launcher = f"{mpi.mpiexec} -prepend-rank -n 3"
    assert job.query_json("restore", "--launcher", launcher, "--ranks", "1-2")["ok"]
    assert get_restored_path(job, 1).stat().st_size > 16 * MESSAGE_SIZE
    (job.directory / "rank-2/data").unlink()
    results = job.query_json("verify", "--launcher", launcher, status=1)["ranks"]
    assert [result["ok"] for result in results] == [True, True, False] and "rank-2/data" in results[2]["error"]
    assert "ran no replay" in sandbox.run_rrmpi("verify", job.directory, "--launcher", "false", status=1).stderr


@full_only
@pytest.mark.skipif(os.geteuid() != 0, reason="Slurm's daemons change user and groups")
@pytest.mark.on("mpich4-ucx")
def test_distribute_over_slurm(sandbox, mpi):
    """A step on each of two nodes replays the two ranks that one node recorded."""
    job = sandbox.create_job()
    script = f'''
        srun --mpi=pmi2 -N 2 -n 4 "$@" >output
        {RRMPI} verify {job.directory} --json --launcher "srun -N 2" >verified
        {RRMPI} restore {job.directory} --ranks 1,3 --launcher "srun -N 2"'''
    sandbox.run(TEST_DIRECTORY / "hosts.sh", 2, TEST_DIRECTORY / "slurm.sh", 2, "sh", "-ec", script, "-",
                *job.get_record_argv("--payloads", "remote"), *build_command(mpi), env=mpi.environment, timeout=240)
    assert [rank["ok"] for rank in json.loads((sandbox.directory / "verified").read_text())["ranks"]] == [True] * 4
    recorded = (sandbox.directory / "output").read_text()
    for rank in 1, 3:
        assert get_restored_path(job, rank).stat().st_size > RECEIVED_SIZE
        replayed = sandbox.run_rrmpi("rr", "replay", "-a", job.directory / f"rank-{rank}").stdout.splitlines()
        assert replayed and all(line in recorded for line in replayed)


@full_only
@pytest.mark.on("debian-openmpi", "mpich4-ofi")
@pytest.mark.parametrize("payloads", ["all", "remote", "none"])
def test_replay_spawned_ranks(sandbox, mpi, payloads):
    job = sandbox.record(mpi, 1, mpi.build("spawner.c"), 2, options=["--payloads", payloads])
    assert bool(list(job.directory.glob("rank-2/*.reads"))) == (payloads != "all")
    job.check_replay(3)


@full_only
def test_omit_payloads_past_default_budget(sandbox, mpi):
    """The omitted payloads also exceed the 256 MiB that replay maps at a time."""
    job = sandbox.record(mpi, 2, mpi.build("exchange.c", "-O2"), 144, 2**22)
    assert 2**28 <= get_stored_size(job, 1) < 2**28 + 2**23
    assert job.replay(1).splitlines() == get_recorded_lines(job, 1)
    assert get_restored_path(job, 1).stat().st_size > 2**28


@full_only
def test_resume_and_repair_restored_file(sandbox, mpi):
    job = record_exchange(sandbox, mpi, "remote")
    job.query_json("restore", "--ranks", 1)
    path = get_restored_path(job, 1)
    contents = path.read_bytes()
    middle = len(contents) // 2
    path.write_bytes(contents[:middle] + bytes([contents[middle] ^ 1]) + contents[middle + 1:-100000])
    assert job.replay(1).splitlines() == get_recorded_lines(job, 1)
    assert path.read_bytes() == contents


@full_only
def test_restore_read_only_recording(sandbox, mpi):
    job = record_exchange(sandbox, mpi, "remote")
    read_only = get_private_mount_argv(f"mount --bind -o ro {job.directory} {job.directory}")
    environment = {"XDG_CACHE_HOME": str(sandbox.directory / "cache")}
    message = sandbox.run(*read_only, RRMPI, "restore", job.directory, "--ranks", 1, env=environment).stderr
    trace = re.search(r"rr finds rank 1 in (\S+)\.$", message, re.M)[1]
    assert get_restored_path(job, 1).stat().st_size == PAGE_SIZE
    assert sandbox.run_rrmpi("rr", "replay", "-a", trace).stdout.splitlines() == get_recorded_lines(job, 1)


def test_stream_payloads_that_exceed_free_space(sandbox, mpi):
    """The window holds a ninth of the payloads, so the move to call 5 restarts the senders."""
    job = record_exchange(sandbox, mpi, "remote")
    (sandbox.directory / "cache").mkdir()
    small_disk = get_private_mount_argv(f"mount --bind -o ro {job.directory} {job.directory} && "
                                        f"mount -t tmpfs -o size=4m tmpfs {sandbox.directory}/cache")
    environment = {"XDG_CACHE_HOME": str(sandbox.directory / "cache"), **SMALL_BUDGET}
    refusal = sandbox.run(*small_disk, RRMPI, "restore", job.directory, status=1, env=environment).stdout
    assert re.search(r"restoring needs \d+ MB in \S+, where 4 MB are free", refusal)
    commands = ["break finish_step if step % 16 == 15", "continue", "continue", "print/z hash", "mpi goto 5",
                "continue", "print/z hash"]
    result = sandbox.run(*small_disk, RRMPI, "replay", job.directory, "--rank", 0, "--", "-batch",
                         *(argument for command in commands for argument in ("-ex", command)), env=environment)
    assert "are streamed from its senders" in result.stderr
    assert re.findall(r"^\$\d = 0x(\w+)", result.stdout, re.M) == [
        line.split()[-1] for line in reversed(get_recorded_lines(job, 0))]
    if FULL:
        replayed = sandbox.run(*small_disk, RRMPI, "replay", job.directory, "--rank", 1, "-a", env=environment).stdout
        assert replayed.splitlines() == get_recorded_lines(job, 1)


@full_only
def test_pack_job_and_single_rank(sandbox, mpi):
    sandbox.environment["SERVICE_TOKEN"] = "5f1c9a7e3b2d4c68"
    job = record_exchange(sandbox, mpi, "remote")
    environment = {"XDG_CACHE_HOME": str(sandbox.directory / "cache")}
    assert "SERVICE_TOKEN" in sandbox.run_rrmpi("pack", job.directory, "-o", "job.tar.zst", "--no-sources").stdout
    assert get_restored_path(job, 1).stat().st_size == PAGE_SIZE
    sandbox.run_rrmpi("pack", job.directory, "-o", "rank.tar.zst", "--no-sources", "--ranks", 1)
    job.remove()
    for archive in "job.tar.zst", "rank.tar.zst":
        replayed = sandbox.run_rrmpi("replay", archive, "--rank", 1, "-a", env=environment).stdout
        assert replayed.splitlines() == get_recorded_lines(job, 1)


@full_only
def test_restore_after_crash(sandbox, mpi):
    """The launcher kills rank 0 while it computes, after its last send."""
    job = record_exchange(sandbox, mpi, "auto", "crash", status=None)
    assert_omits_payloads(job, 0, 1)
    explanation = sandbox.run_rrmpi("explain", job.directory, status=None).stdout
    assert "SIGSEGV" in explanation and "exchange.c" in explanation
    assert job.replay(1).splitlines() == get_recorded_lines(job, 1) and "last message" in job.result.stdout
    job.verify(2)


def start_and_kill(sandbox, mpi, command, last_line, delay, payloads="auto"):
    """Sends SIGKILL to every process of the job, `delay` seconds after it prints `last_line`."""
    job = sandbox.create_job()
    launcher = sandbox.start(*mpi.get_launch_argv(2), *job.get_record_argv("--payloads", payloads), *command,
                             env={**mpi.environment, **SMALL_BUDGET})
    job.lines = []
    while not job.lines or not job.lines[-1].startswith(last_line):
        job.lines.append(launcher.stdout.readline())
        assert job.lines[-1], "the job ended early"
    time.sleep(delay)
    for pid in sandbox.list_processes():
        os.kill(pid, signal.SIGSTOP)
    sandbox.kill_processes()
    sandbox.wait_for_exit(launcher, status=None)
    wait_until(lambda: not sandbox.list_processes(), "the job has been killed")
    return job


def test_restore_after_hang_and_sigkill(sandbox, mpi):
    """Rank 0's trace ends before its last sends, which only its send log has."""
    job = start_and_kill(sandbox, mpi, build_command(mpi, "hang"), "last message", 0.5)
    assert_omits_payloads(job, 0, 1)
    assert job.lines[-1] in job.replay(1)
    job.verify(2)


@pytest.mark.on("debian-mpich", "mpich4-ofi", "debian-openmpi")
@pytest.mark.parametrize("seed, payloads", list(enumerate(CHOICES * 3)))
@full_only
def test_restore_after_sigkill_at_random_moment(sandbox, mpi, seed, payloads):
    job = start_and_kill(sandbox, mpi, build_command(mpi, step_count=10**6), "rank 1 step 15",
                         random.Random(seed).uniform(0, 0.05), payloads)
    assert job.query_json("restore")["ok"]
    assert payloads == "all" or get_restored_path(job, 1).stat().st_size > RECEIVED_SIZE / 4
    assert job.lines[-1] in job.replay(1)
    job.verify(2)


@full_only
def test_restore_after_full_disk(sandbox, mpi):
    """Another process fills the disk while the ranks omit their payloads."""
    disk = sandbox.directory / "disk"
    disk.mkdir()
    script = f'''
        "$@" >output 2>&1 &
        until grep -q "step 15" output; do sleep 0.05; done
        cat /dev/zero >{disk}/filler
        wait
        rm {disk}/filler
        {RRMPI} verify {disk}/job --json && cat output >&2 && ls {disk}/job/rank-1/*.reads >&2'''
    result = sandbox.run(*get_private_mount_argv(f"mount -t tmpfs -o size=200m tmpfs {disk}"), "sh", "-c", script, "-",
                         *mpi.get_launch_argv(2), RRMPI, "record", "-o", disk / "job", mpi.build("exchange.c", "-O1"),
                         10**9, 20000, env={"_RRMPI_PAYLOAD_BUDGET": "1000"})
    assert json.loads(result.stdout)["ok"] and "cannot record any more" in result.stderr


def test_keep_storing_bytes_from_unreliable_sender(sandbox, mpi):
    job = record_exchange(sandbox, mpi, "auto", "shared")
    assert re.search("all that rank 0 sends is stored.*shared memory", job.result.stderr)
    assert RECEIVED_SIZE / 2 <= get_stored_size(job, 1) < RECEIVED_SIZE * 3 / 4
    assert job.replay(1).splitlines() == get_recorded_lines(job, 1)


@pytest.mark.parametrize("scenario", sample_cases(["damaged", "hidden-ioctl"], 2))
def test_name_sender_that_cannot_be_replayed(sandbox, mpi, scenario):
    job = record_exchange(sandbox, mpi, "remote", scenario, rank_count=3)
    if scenario == "damaged":
        (job.directory / "rank-0/events").unlink()
    results = job.query_json("verify", status=1)["ranks"]
    assert all(re.search(r"unavailable.*: .*rank 0", result["error"]) for result in results[1:]), results
    assert "MPI_Sendrecv" in sandbox.run_rrmpi("log", job.directory, "--rank", 2).stdout
    if scenario != "damaged":
        result = sandbox.run_rrmpi("replay", job.directory, "--rank", 1, "-a", status=None)
        assert result.stdout.splitlines() == get_recorded_lines(job, 1)[:1]
        assert re.search("rank 1 replays only in part: bytes that it received from rank 0", result.stderr)
        assert "$1 = 16" in job.run_gdb(1, "continue", "frame function main", "print step")
