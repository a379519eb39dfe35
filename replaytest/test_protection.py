"""Commands overwrite no recording, report failed writes, and trust no other user."""
import os
import re
import sys

import pytest

from harness import RRMPI, get_private_mount_argv

NOBODY = 65534
requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
QUERY_SERVER = """
import os, socket, sys
os.setuid(int(sys.argv[2]))
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])), 60)
try:
    connection.sendall(b"+$qC#b4")
    print("served" if connection.recv(100) else "refused")
except ConnectionError:
    print("refused")
"""


@pytest.fixture
def job(sandbox, mpi):
    return sandbox.record(mpi, 1, mpi.build("hello.c"))


def test_output_overwrites_no_recording(sandbox, job):
    (sandbox.directory / "link.json").symlink_to(job.directory / "job.json")
    os.link(job.directory / "rank-0.json", sandbox.directory / "hard.json")
    for path in "job1/job.json", "job1/rank-0.json", "job1/rank-0/../rank-7.json", "job1/rank-0/a.html", "link.json":
        assert "never overwrites" in sandbox.run_rrmpi("timeline", "job1", "-o", path, status=1).stderr
    assert "never overwrites" in sandbox.run_rrmpi("pack", "job1", "-o", "job1/rank-7.json", status=1).stderr
    for path in "hard.json", "job.json", "job.json", "job1/timeline.json":
        sandbox.run_rrmpi("timeline", "job1", "-o", path)
    job.verify(1)


def test_report_failed_write(sandbox, job):
    with open("/dev/full", "w") as full:
        for arguments in (["--help"], ["log", "--help"], ["info"], ["info", "--json"], ["explain"], ["log"],
                          ["verify"], ["replay", "--autopilot"]):
            result = sandbox.run_rrmpi(*arguments, stdout=full, status=1)
            assert result.stderr == "rrmpi: cannot write to standard output: No space left on device.\n"
    (sandbox.directory / "small").mkdir()
    result = sandbox.run(*get_private_mount_argv("mount -t tmpfs -o size=1m none small"),
                         RRMPI, "pack", "-o", "small/archive", status=1)
    assert "cannot write small/archive: No space left on device" in result.stderr
    result = sandbox.run("prlimit", "--fsize=1000000", RRMPI, "pack", "-o", "archive", status=1)
    assert "cannot write archive: File too large" in result.stderr and not list(sandbox.directory.glob("archive*"))


def test_record_into_emptied_directory(sandbox, mpi, job):
    (job.directory / ".left-early").symlink_to("rank-0.json")
    sandbox.run("sh", "-c", "rm -rf job1/*")
    job.result = sandbox.run(*mpi.get_launch_argv(2), *job.get_record_argv(), mpi.build("hello.c"))
    assert not (job.directory / ".left-early").is_symlink()
    job.verify(2)


@requires_root
def test_rr_port_refuses_another_user(sandbox, job):
    server = sandbox.start(RRMPI, "rr", "replay", "--dbghost=127.0.0.1", "--dbgport=0", job.directory / "rank-0")
    port = next(match[1] for line in server.stderr if (match := re.search(r"127.0.0.1:(\d+)", line)))
    assert [sandbox.run(sys.executable, "-c", QUERY_SERVER, port, uid).stdout
            for uid in (NOBODY, 0)] == ["refused\n", "served\n"]


@requires_root
def test_skip_host_directory_of_another_user(sandbox):
    # The build may be under /tmp, so only the host directory is replaced.
    foreign = sandbox.directory / "foreign"
    foreign.mkdir(0o777)
    os.chown(foreign, NOBODY, NOBODY)
    job = sandbox.create_job()
    sandbox.run(*get_private_mount_argv("mkdir -pm 700 /tmp/rrmpi-0 && mount --bind foreign /tmp/rrmpi-0"),
                *job.get_record_argv(), "true")
    assert not list(foreign.iterdir())
    job.verify(1)
