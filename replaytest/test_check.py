"""`rrmpi check` finds exactly the errors that programs/check/ marks, and none in correct programs."""
import re
from pathlib import Path

import pytest

from browser import Browser
from harness import TEST_DIRECTORY, choose_by_mode, sample_cases
from test_features import GROUPS
from test_timeline import open_page, wait_for_selection

LIBRARIES = choose_by_mode(["debian-mpich"], ["debian-mpich", "debian-openmpi"])
FATAL_ERRORS = ["null_communicator", "truncation", "null_request", "null_flag", "null_type", "negative_count",
                "before_init", "no_finalize", "open_epoch", "deadlock"]


def list_expected_findings(name, argument=""):
    lines = (TEST_DIRECTORY / "programs" / name).read_text().splitlines()
    matches = [re.search(r"(?:/\*|!) (error|warning): (\w+)(?: in (\w+))?", line) for line in lines]
    return {(index + 2, match[1], match[2]) for index, match in enumerate(matches)
            if match and (match[3] or "") == argument}


def summarize_findings(findings):
    return {(finding["line"], finding["severity"], finding["kind"]) for finding in findings}


def assert_no_error(job):
    report = job.query_json("check", timeout=300)
    assert not report["skipped"] and all(finding["severity"] == "warning" for finding in report["findings"])


@pytest.mark.on(*LIBRARIES)
@pytest.mark.parametrize("name, level", [("corpus.c", "-O0"), ("corpus.f90", "-O0"),
                                         *choose_by_mode([], [("corpus.c", "-Og"), ("corpus.f90", "-Og")])])
def test_find_marked_errors(sandbox, mpi, name, level):
    job = sandbox.record(mpi, 3, mpi.build(f"check/{name}", "-w", level), status=None)
    report = job.query_json("check", status=1)
    assert not report["skipped"]
    assert summarize_findings(report["findings"]) == list_expected_findings(f"check/{name}")
    assert {Path(finding["file"]).name for finding in report["findings"]} == {name}


@pytest.mark.on(*LIBRARIES)
@pytest.mark.parametrize("error", sample_cases(FATAL_ERRORS, len(FATAL_ERRORS)))
def test_find_fatal_error(sandbox, mpi, error):
    job = sandbox.create_job()
    options = ["--timeout", 20] if error in ("deadlock", "open_epoch") else []
    sandbox.run_rrmpi("run", "-n", 3, "-o", job.directory, *options, mpi.build("check/corpus.c", "-w", "-O0"), error,
                      env={"OMPI_MCA_rmaps_base_oversubscribe": "1"}, status=None)
    findings = job.query_json("check", "--no-replay", status=1)["findings"]
    assert summarize_findings(findings) == list_expected_findings("check/corpus.c", error)


def test_present_findings(sandbox, mpi):
    job = sandbox.record(mpi, 3, mpi.build("check/corpus.c", "-w", "-O0"), status=None)
    report = job.query_json("check", "--no-replay", status=1)
    assert "needs a replay" in report["skipped"][0]
    merged, = [finding for finding in report["findings"] if finding["count"] == 100]
    assert merged["message"].endswith("sent as MPI_INT, and received as MPI_FLOAT")
    assert merged["related"]["function"] == "MPI_Send"
    assert f"corpus.c:{merged['line']}" in sandbox.run("sh", "-c", merged["replay"] + " -- -batch -ex frame").stdout

    sandbox.run_rrmpi("pack", job.directory, "-o", "job.tar.zst")
    text = sandbox.run_rrmpi("check", "job.tar.zst", status=1).stdout
    assert f"corpus.c:{merged['line']}: error: MPI_Recv: " in text and "100 times in all, on rank 1" in text
    assert "Add --replay" in text and "buffer_modified" not in text

    browser = Browser(sandbox)
    try:
        open_page(browser, job)
        browser.click_element("#finding-totals")
        assert browser.evaluate("getElement('finding-list').children.length") == len(report["findings"])
        browser.click_element("#finding-list a")
        wait_for_selection(browser, report["findings"][0]["rank"], report["findings"][0]["call"])
    finally:
        browser.close()


@pytest.mark.on(*LIBRARIES)
@pytest.mark.parametrize("seed", range(1, choose_by_mode(2, 6)))
def test_accept_random_program(sandbox, mpi, seed):
    assert_no_error(sandbox.record(mpi, 3, mpi.build("journal/random.c", "-w"), seed, 12))


@pytest.mark.on(*LIBRARIES)
@pytest.mark.parametrize("features", sample_cases(GROUPS[:2], 2), ids=lambda group: group[0])
def test_accept_features(sandbox, mpi, features):
    assert_no_error(sandbox.record(mpi, 3, mpi.build("features.c", "-fopenmp"), *features))
