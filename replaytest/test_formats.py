"""Recordings of every released format remain readable, and a newer format is rejected."""
import fcntl
import json
import shutil

import pytest

from debugging import get_line_pattern, run_gdb_steps
from harness import CACHE, ROOT, TEST_DIRECTORY, Job

FORMATS = sorted(TEST_DIRECTORY.glob("fixtures/format-*"))
FORMAT_1_COMMIT = "9679a8a"


@pytest.mark.parametrize("samples", FORMATS, ids=lambda path: path.name)
@pytest.mark.quick
def test_read_format_samples(sandbox, samples):
    crash, deadlock, race = (Job(sandbox, samples / name) for name in ("crash", "deadlock", "race"))
    assert crash.query_json("info")["ranks"][0]["ending"] == "SIGSEGV"
    assert deadlock.query_json("info")["timed_out"]
    reports = [job.query_json("explain") for job in (crash, deadlock, race)]
    assert [(report["verdict"], report["culprits"]) for report in reports] == [
        ("crash", [0]), ("deadlock", [0, 1, 2]), ("ok", [])]
    calls = race.read_log()
    sends = [(call["rank"], call["call"]) for call in calls if call["function"] == "MPI_Ssend"]
    matches = [(call["match"]["rank"], call["match"]["call"]) for call in calls if "match" in call]
    assert len(sends) == 40 and sorted(matches) == sorted(sends)


@pytest.mark.quick
def test_current_format_has_samples(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build("hello.c"))
    journal = (job.directory / "rank-0/rrmpi-journal").read_bytes()[8]
    assert TEST_DIRECTORY / f"fixtures/format-{job.query_json('info')['format']}-journal-{journal}" in FORMATS


@pytest.mark.quick
def test_reject_newer_format(sandbox):
    path = shutil.copytree(FORMATS[0] / "race", sandbox.directory / "later") / "job.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 1000}))
    assert "Upgrade rrmpi" in sandbox.run_rrmpi("info", path.parent, status=1).stderr


def build_commit(sandbox, commit):
    """Builds rrmpi as of `commit`, once per user, and returns the path of the executable."""
    source_directory = CACHE / f"commit-{commit}"
    completion_marker = source_directory / "built"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"commit-{commit}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not completion_marker.exists():
            shutil.rmtree(source_directory, ignore_errors=True)
            source_directory.mkdir()
            sandbox.run("git", "-C", ROOT, "archive", "-o", sandbox.directory / "source.tar", commit)
            sandbox.run("tar", "-xf", "source.tar", "-C", source_directory)
            sandbox.run("meson", "setup", "build", cwd=source_directory)
            sandbox.run("ninja", "-C", "build", "rrmpi", "librrmpi.so", "librrmpi-counterless.so",
                        "librrmpi-premap.so", cwd=source_directory, timeout=400)
            completion_marker.touch()
    return source_directory / "build/rrmpi"


def check_crash_recording(job):
    """Verifies, explains and debugs `job`, a recording of examples/crash.c on 3 ranks."""
    job.verify(3)
    report = job.query_json("explain", "--backtrace")
    assert (report["verdict"], report["culprits"]) == ("crash", [0])
    assert [frame["function"] for frame in report["backtrace"]] == ["tally", "main"]
    run_gdb_steps(
        job, 0,
        ("continue", "SIGSEGV", r"histogram\[bins\[i\]\]\+\+"),
        ("backtrace", "#0", "tally", "#1", "main"),
        ("mpi sender", "Rank 2 is at call 2, MPI_Send", "#0 ", get_line_pattern("crash.c", "MPI_Send")),
        ("print rank", "= 2\n"))


def check_no_replay(sandbox, job, archive):
    """Asserts that no reading command starts rr on `archive`, or on what tar extracts from it or from `job`."""
    rr = sandbox.directory / "logging-rr"
    rr.write_text('#!/bin/sh\ntouch "$0.log"\n')
    rr.chmod(0o755)
    (sandbox.directory / "copy").mkdir()
    sandbox.run("sh", "-c", 'tar xf "$0" && tar c -C "$1" . | tar x -C copy', archive.directory, job.directory)
    for path in archive.directory, "recording", "copy":
        for command in ["log"], ["info"], ["timeline", "-o", "timeline.html"], ["explain"]:
            output = sandbox.run_rrmpi(*command, path, env={"RRMPI_RR": str(rr)}).stdout
        assert "add --backtrace" in output and not rr.with_suffix(".log").exists()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="requires the git history")
def test_replay_recording_and_archive_of_older_commit(sandbox, mpi):
    """Unlike the samples in fixtures/, these contain rr traces and the older librrmpi.so."""
    old_rrmpi = build_commit(sandbox, FORMAT_1_COMMIT)
    sandbox.environment["XDG_CACHE_HOME"] = str(sandbox.directory / "cache")
    job, archive = sandbox.create_job(), Job(sandbox, sandbox.directory / "crash.tar.zst")
    sandbox.run(old_rrmpi, "run", "-n", 3, "-o", job.directory, mpi.build("crash.c"), status=None)
    sandbox.run(old_rrmpi, "pack", job.directory, "-o", archive.directory)
    check_crash_recording(job)
    assert job.query_json("explain")["backtrace"]
    check_no_replay(sandbox, job, archive)
    job.remove()
    check_crash_recording(archive)
