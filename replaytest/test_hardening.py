"""SIGKILL at random times, concurrent jobs, unusual environments, and corrupt recordings."""
import collections
import os
import random
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import FULL, RRMPI, Job, choose_by_mode, compile_program, get_private_mount_argv


def group_processes_by_role(sandbox, launcher, program):
    """Returns the pids of the job's processes, keyed by role."""
    pids_by_role = collections.defaultdict(list, launcher=[launcher.pid])
    for pid in sorted(sandbox.list_processes()):
        try:
            name = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[0]
            parent = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[1]
            if name == str(RRMPI) and Path(f"/proc/{parent}/exe").readlink() != RRMPI:
                pids_by_role["wrapper"].append(pid)
            elif name == str(RRMPI) and os.getsid(pid) == pid:
                pids_by_role["supervisor"].append(pid)
            elif name == str(program) or Path(name).name == "rr":
                pids_by_role["rank" if name == str(program) else "rr"].append(pid)
        except OSError:
            pass  # the process has exited
    return pids_by_role


def kill_process_with_role(sandbox, launcher, program, role, fraction):
    """Kills a process with `role` as soon as one exists. Returns False if the job exits first."""
    while launcher.poll() is None:
        candidates = group_processes_by_role(sandbox, launcher, program)[role]
        try:
            if candidates:
                os.kill(candidates[int(fraction * len(candidates))], signal.SIGKILL)
                return True
        except ProcessLookupError:
            pass
    return False


def check_recording_after_kill(job, role, counts):
    if not (job.directory / "job.json").exists():
        # job.json is written before any other file of the job, and before a supervisor starts.
        assert role in ("launcher", "wrapper"), f"job.json is missing although a {role} was running"
        assert not list(job.directory.glob("rank-*")) and not job.result.stdout, "ranks ran without job.json"
        return
    ranks = job.query_json("verify", status=None)["ranks"]
    assert len(ranks) == 3
    for rank in ranks:
        trace = job.directory / f"rank-{rank['rank']}"
        if (trace / "rrmpi-journal").exists():
            assert rank["ok"], (role, rank)
        elif not rank["ok"]:
            assert re.search("never started|rr was killed|before its program started", rank["error"]), (role, rank)
        counts["verified" if rank["ok"] else f"lost after killing the {role}"] += 1


@pytest.mark.parametrize("role", ["launcher", "wrapper", "supervisor", "rank", "rr"])
@pytest.mark.on("debian-mpich", *["openmpi5"] * FULL)
def test_kill_process_at_random_time(sandbox, mpi, role):
    program, shm = mpi.build("race.c"), sandbox.directory / "shm"
    argv_prefix = get_private_mount_argv("mount --bind shm /dev/shm")
    generator, counts = random.Random(role), collections.Counter()
    shm.mkdir()
    start = time.monotonic()
    sandbox.record(mpi, 3, program, argv_prefix=argv_prefix).remove()
    duration = time.monotonic() - start
    required_kills = choose_by_mode(1, 50 if mpi.name == "debian-mpich" else 10)
    while counts["kills"] < required_kills:
        counts["jobs"] += 1
        assert counts["jobs"] <= 20 + 10 * required_kills, f"too few kills left a recording: {counts}"
        job = sandbox.create_job()
        launcher = sandbox.start(*argv_prefix, *mpi.get_launch_argv(3), *job.get_record_argv(), program,
                                 env=mpi.environment)
        time.sleep(generator.uniform(0, duration))
        was_killed = kill_process_with_role(sandbox, launcher, program, role, generator.random())
        job.result = sandbox.wait_for_exit(launcher, status=None)
        sandbox.assert_no_processes()
        assert not list(shm.iterdir())
        check_recording_after_kill(job, role, counts)
        counts["kills"] += was_killed and (job.directory / "job.json").exists()
        shutil.rmtree(job.directory, ignore_errors=True)
    print(dict(counts))


def test_record_concurrent_jobs_separately(sandbox, mpi):
    command = [mpi.build("hello.c")]
    launchers = [sandbox.start(*mpi.get_launch_argv(2), RRMPI, "record", *command, name) for name in "ab"]
    launchers += [sandbox.start(RRMPI, "run", "-n", 2, *command, name) for name in "cd"]
    results = {launcher.args[-1]: sandbox.wait_for_exit(launcher) for launcher in launchers}
    for directory in (sandbox.directory / "recordings").glob("*-*"):
        job = Job(sandbox, directory)
        [name] = {rank["command"][-1] for rank in job.query_json("info")["ranks"]}
        job.result = results.pop(name)
        job.check_replay(2)
    assert not results


def test_record_with_special_characters_in_paths(sandbox, mpi):
    directory = sandbox.directory / "it's a \"dir\" $HOME; ünï 漢 %s"
    directory.mkdir()
    shutil.copy(Path(__file__).parent.parent / "examples/crash.c", directory / "my crash é.c")
    sandbox.run("mpicc.mpich", "-g", "-o", "app", "my crash é.c", cwd=directory)
    (directory / "app").rename(directory / "my 'app' é")
    job = Job(sandbox, directory / "-the \"job\" ß")
    sandbox.run_rrmpi("run", "-n", 3, "-o", job.directory.name, "./my 'app' é", cwd=directory, status=None,
                      env={"TMPDIR": str(directory)})
    job.verify(3)
    sandbox.run_rrmpi("pack", job.directory, "-o", directory / "a 'b' é")
    (directory / "my crash é.c").unlink()
    sandbox.environment["XDG_CACHE_HOME"] = str(directory)
    assert "histogram[bins[i]]++" in Job(sandbox, directory / "a 'b' é").run_gdb(0, "continue")


def test_preserve_existing_preload(sandbox, mpi):
    library = compile_program("preload.c", ["-D_GNU_SOURCE", "-shared", "-fPIC"])
    job = sandbox.record(mpi, 2, mpi.build("hello.c"), env={"LD_PRELOAD": str(library)})
    assert job.result.stdout.count("the user's preload is in hello") == 2
    job.check_replay(2)


def test_record_in_read_only_directory(sandbox, mpi):
    (sandbox.directory / "read_only").mkdir()
    argv_prefix = get_private_mount_argv("mount -t tmpfs -o ro none read_only && cd read_only")
    sandbox.record(mpi, 2, mpi.build("hello.c"), argv_prefix=argv_prefix).check_replay(2)
    for start in ([RRMPI, "run", "-n", 2], [*mpi.get_launch_argv(2), RRMPI, "record"]):
        for output_options, env in ((["-o", "job"], {}), (["-o", "."], {}), ([], {"RRMPI_DIR": "here"})):
            result = sandbox.run(*argv_prefix, *start, *output_options, mpi.build("hello.c"), env=env, status=None)
            assert result.returncode and "Read-only file system" in result.stderr
            assert "rank 0 of" not in result.stdout


def test_replay_long_computation_with_periodic_thread(sandbox, mpi):
    sandbox.record(mpi, 1, mpi.build("long_phase.c")).check_replay(1)


def test_record_with_address_sanitizer(sandbox, mpi):
    # hwloc's plug-ins leak natively too, and reading MPICH's debug information takes seconds.
    sandbox.environment.update(HWLOC_PLUGINS_PATH="none", ASAN_OPTIONS="detect_leaks=1:symbolize=0")
    sandbox.record(mpi, 2, mpi.build("hello.c", "-fsanitize=address")).check_replay(2)
    job = sandbox.record(mpi, 3, mpi.build("crash.c", "-fsanitize=address"), status=None)
    job.verify(3)
    replay = sandbox.run_rrmpi("replay", job.directory, "--rank", 0, "--autopilot")
    assert "AddressSanitizer" in job.result.stderr and "AddressSanitizer" in replay.stderr


@pytest.mark.parametrize("kind, reason", [
    ("static", "linked statically"), ("static-pie", "linked statically"), ("setuid", "setuid"),
    ("missing", "there is no program"), ("plain", "not an executable file"),
    ("script", "its interpreter"), ("crlf", "Windows line ends")])
def test_reject_unrecordable_program(sandbox, mpi, kind, reason):
    program = sandbox.directory / "app"
    if "static" in kind:
        shutil.copy(compile_program("deny_syscall.c", [f"-{kind}"]), program)
    elif kind in ("script", "crlf"):
        program.write_text("#!/bin/sh\r\n" if kind == "crlf" else "#!/no/such/shell\n")
    elif kind != "missing":
        shutil.copy("/bin/true", program)
    if program.exists():
        program.chmod({"setuid": 0o4755, "plain": 0o644}.get(kind, 0o755))
    for start in ([RRMPI, "run", "-n", 2], [*mpi.get_launch_argv(2), RRMPI, "record"]):
        result = sandbox.run(*start, program, status=None)
        assert result.returncode and reason in result.stderr
    assert not (sandbox.directory / "recordings").exists()


def generate_corruptions(contents, generator):
    if size := len(contents.rstrip(b"\0\n")):
        offset = generator.randrange(size)
        yield contents[:offset]
        yield contents[:offset] + bytes([contents[offset] ^ 1 << generator.randrange(8)]) + contents[offset + 1:]
    yield None


def test_corruption_is_reported_or_changes_no_output(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("race.c"))
    commands = [["verify", "--ranks", "0"], ["log"], ["explain"]]
    expected_outputs = [sandbox.run_rrmpi(*command, job.directory).stdout for command in commands]
    files = [path for path in sorted(job.directory.glob("rank-0/*"))
             if not path.name.startswith("mmap_") or path.name.endswith("_race")]
    generator = random.Random(1)
    files += [job.directory / "job.json", job.directory / "rank-0.json"]
    for path in files * choose_by_mode(1, 10):
        contents = path.read_bytes()
        for corrupted in generate_corruptions(contents, generator):
            path.unlink()
            if corrupted is not None:
                path.write_bytes(corrupted)
            for command, expected in zip(commands, expected_outputs):
                result = sandbox.run_rrmpi(*command, job.directory, status=None, timeout=60)
                is_reported = path.name in result.stdout + result.stderr and (
                    result.returncode == 1 or "calls of rank 0 are unknown" in result.stderr)
                assert is_reported or (result.returncode, result.stdout) == (0, expected), (path, result)
        path.write_bytes(contents)
        path.chmod(0o700)
