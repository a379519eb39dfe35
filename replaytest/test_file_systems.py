"""Recording on a cluster's file system: its ioctls, its missing features, and its shared metadata server."""
import os
import re
import signal
import subprocess
import time

import pytest

from harness import FULL, RRMPI, TEST_DIRECTORY, choose_by_mode, compile_program, get_private_mount_argv, wait_until

DATA_OPERATIONS = ("read", "pread64", "write", "pwrite64")
# The kernel's boot id is what distinguishes hosts.
OTHER_HOST_ARGV = get_private_mount_argv("echo other >boot_id && mount --bind boot_id /proc/sys/kernel/random/boot_id")


def get_lustre_environment(flock_option="noflock"):
    return {"LD_PRELOAD": str(compile_program("mock_lustre.c", ["-shared", "-fPIC"])), "MOCK_FLOCK": flock_option}


def record_without_launcher(sandbox, *command, **options):
    job = sandbox.create_job()
    job.result = sandbox.run(*job.get_record_argv(), *command, **options)
    return job


def test_replay_file_system_ioctls(sandbox):
    program, environment = compile_program("file_ioctls.c"), get_lustre_environment()
    native_output = sandbox.run(program, env=environment).stdout
    assert native_output.count("Success") == 5
    job = record_without_launcher(sandbox, program, env=environment)
    assert job.result.stdout == native_output and "ENOTTY" not in job.result.stderr
    job.check_replay(1)


def test_refuse_unknown_ioctl(sandbox):
    job = record_without_launcher(sandbox, compile_program("file_ioctls.c"), "unknown", env={"RRMPI_LOG": "debug"})
    assert "SIOCATMARK: Inappropriate ioctl for device" in job.result.stdout
    assert "an ioctl failed with ENOTTY" in job.result.stderr and "refused ioctl 0x8905" in job.result.stderr
    assert job.query_json("explain")["differences"] == {"refused_ioctl": [0]}
    job.check_replay(1)


@pytest.mark.on(*choose_by_mode(["debian-mpich"], ["debian-mpich", "mpich4-ofi", "debian-openmpi"]))
def test_record_without_splice_fallocate_or_flock(sandbox, mpi):
    job = sandbox.create_job()
    job.result = sandbox.run(TEST_DIRECTORY / "hosts.sh", 2, *mpi.get_multihost_argv(["h1", "h2"]), "env",
                             *(f"{name}={value}" for name, value in get_lustre_environment().items()),
                             *job.get_record_argv(), mpi.build("bench.c"), "halo", 10, 300000, env=mpi.environment)
    assert (sandbox.directory / "splice-failed").exists()
    job.check_replay(2)


@pytest.mark.parametrize("flock_option, argv_prefix", [("noflock", []), ("localflock", OTHER_HOST_ARGV)],
                         ids=["noflock", "localflock"])
def test_detect_running_rank_without_shared_flock(sandbox, flock_option, argv_prefix):
    environment = get_lustre_environment(flock_option)
    job = sandbox.create_job()

    def is_running():
        return "running" in sandbox.run(*argv_prefix, RRMPI, "info", job.directory, env=environment).stdout

    process = sandbox.start(*job.get_record_argv(), "sh", "-c", "echo started; read line", env=environment,
                            stdin=subprocess.PIPE)
    assert process.stdout.readline() == "started\n" and is_running()
    lock = job.directory / ".rank-0.lock"
    if argv_prefix and FULL:
        os.utime(lock, (0, 0))
        wait_until(is_running, "the supervisor has updated the lock file's time")
    for pid in sandbox.list_processes():
        os.kill(pid, signal.SIGSTOP)  # so that no process survives the others and finalizes the trace
    sandbox.kill_processes()
    sandbox.wait_for_exit(process, status=None)
    if argv_prefix:
        assert is_running()
        os.utime(lock, (time.time() - 31,) * 2)
    # One of these commands recovers the trace, and the other waits for it.
    for process in [sandbox.start(*prefix, RRMPI, "verify", job.directory, env=environment)
                    for prefix in (argv_prefix, [])]:
        assert "1 of 1 ranks replay" in sandbox.wait_for_exit(process).stdout


def list_untraced_processes(sandbox):
    paths = (f"/proc/{pid}/status" for pid in sandbox.list_processes())
    return re.findall(r"\d+", sandbox.run("grep", "-lsx", "TracerPid:.0", *paths, status=None).stdout)


def count_metadata_operations(sandbox, directory, seconds):
    """Counts the system calls on `directory` and its files that do not just transfer data."""
    log = sandbox.directory / "strace.log"
    sandbox.run("timeout", seconds, "strace", "-f", "-y", "-s", 0, "-o", log, "-e", "trace=%file,%desc",
                *(f"--attach={pid}" for pid in list_untraced_processes(sandbox)), status=124)
    lines = log.read_text().splitlines()
    assert any("poll(" in line for line in lines)
    return sum(str(directory) in line and re.match(r"\d+ +(<\.\.\. )?(\w+)", line)[2] not in DATA_OPERATIONS
               for line in lines)


@pytest.mark.skipif(os.geteuid() != 0, reason="strace must attach to processes that are not its descendants")
@pytest.mark.on(*choose_by_mode(["debian-mpich"], ["debian-mpich", "mpich4-ofi", "debian-openmpi"]))
def test_idle_rank_makes_few_metadata_operations(sandbox, mpi):
    """The ranks are idle in their own code, in MPI_Recv, in MPI_Finalize, and before any MPI call."""
    job, script_job, seconds = sandbox.create_job(), sandbox.create_job(), choose_by_mode(4, 30)
    processes = [sandbox.start(*mpi.get_launch_argv(3), *job.get_record_argv(), mpi.build("idle_ranks.c"),
                               env=mpi.environment),
                 sandbox.start(*script_job.get_record_argv(), "sh", "-c", "echo idle; exec sleep 600")]
    assert all("idle" in processes[index].stdout.readline() for index in (0, 0, 0, 1))
    wait_until(lambda: count_metadata_operations(sandbox, sandbox.directory / "job", 1) <= 4, "the ranks are idle", 20)
    assert count_metadata_operations(sandbox, sandbox.directory / "job", seconds) <= 4 * seconds
    (sandbox.directory / "release").touch()
    sandbox.wait_for_exit(processes[0])


def count_inotify_instances(sandbox):
    paths = (f"/proc/{pid}/fd" for pid in sandbox.list_processes())
    return sandbox.run("ls", "-l", *paths, status=None).stdout.count("anon_inode:inotify")


def test_leave_inotify_instances_to_other_programs(sandbox, mpi):
    """With a limit of 2 in place of the default 128, 4 ranks stand for 256. All still detect a modified file."""
    table, job, errors = sandbox.directory / "table", sandbox.create_job(), sandbox.directory / "errors"
    table.write_text("a")
    limit_argv = get_private_mount_argv("echo 2 >limit && mount --bind limit /proc/sys/user/max_inotify_instances")
    with errors.open("w") as stderr:
        process = sandbox.start(*limit_argv, *mpi.get_launch_argv(4), *job.get_record_argv(),
                                compile_program("map_table.c"), stderr=stderr)
    assert [process.stdout.readline() for _ in range(4)] == ["mapped\n"] * 4
    assert count_inotify_instances(sandbox) <= 1
    with table.open("r+") as file:
        file.write("b")
    wait_until(lambda: errors.read_text().count("/table (from map_table)") == 4, "every rank reports the table")
    (sandbox.directory / "release").touch()
    sandbox.wait_for_exit(process)
