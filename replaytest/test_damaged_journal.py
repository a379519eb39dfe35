"""A missing or damaged journal affects only its own rank."""
import os
import shutil

import pytest

from harness import TEST_DIRECTORY, Job

SAMPLES = TEST_DIRECTORY / "fixtures/format-1-journal-1"


@pytest.mark.parametrize("name", ["rank-{}/rrmpi-journal", "rank-{}/rrmpi-times", "rank-{}.json"])
@pytest.mark.parametrize("sample, rank, verdict, culprits", [
    ("crash", 0, "crash", [0]), ("crash", 1, "crash", [0]), ("deadlock", 1, "unknown", []), ("race", 2, "ok", [])])
def test_blame_no_victim(sandbox, name, sample, rank, verdict, culprits):
    job = Job(sandbox, shutil.copytree(SAMPLES / sample, sandbox.directory / sample))
    expected_calls = [(call["rank"], call["call"]) for call in job.read_log() if call["rank"] != rank]
    path = job.directory / name.format(rank)
    os.truncate(path, path.stat().st_size // 2 - 1)
    if path.suffix == ".json" and (verdict == "ok" or culprits == [rank]):
        verdict, culprits = "unknown", []  # the file held the exit status
    report = job.query_json("explain")
    assert (report["verdict"], report["culprits"]) == (verdict, culprits)
    assert [group["ranks"] for group in report["groups"] if str(path) in group.get("journal_error", "")] == [[rank]]
    assert [(call["rank"], call["call"]) for call in job.read_log()] == expected_calls
    for output in "t.html", "t.json", "t.otf2":
        assert str(path) in sandbox.run_rrmpi("timeline", job.directory, "-o", output).stderr


def test_debug_and_verify_with_missing_journal(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("race.c"))
    for name in "rrmpi-times", "rrmpi-journal":
        path = (job.directory / "rank-1" / name).rename(sandbox.directory / name)
        output = sandbox.run_rrmpi("verify", job.directory, status=1).stdout
        assert "rank 1 FAILED" in output and name in output and "1 of 2 ranks" in output
        path.rename(job.directory / "rank-1" / name)
    (job.directory / "rank-1/rrmpi-journal").unlink()
    assert "Rank 0 is at call 2" in job.run_gdb(0, "mpi where", options=["--call", 2])
    assert "rrmpi-journal" in job.run_gdb(1, options=["--call", 2], status=1)
