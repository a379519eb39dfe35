"""`rrmpi explain` on programs with one fault each."""
import json
import shlex
import signal
import struct
import time

import pytest

from harness import FULL, MATRIX, TEST_DIRECTORY, wait_until

SOURCE = (TEST_DIRECTORY / "programs/journal/faults.c").read_text().splitlines()
ALL_RANKS = [0, 1, 2, 3]
OTHER_MPIS = [name for name in MATRIX["mpi"] if name != "debian-mpich"] if FULL else [
    "intel", "openmpi5"]

DETECTED_BY_MPI = ["different_sizes", "invalid_operation"]

# For each fault: the expected verdict, the expected culprit ranks, and substrings of the report.
FAULTS = {
    "receive_cycle": ("deadlock", ALL_RANKS, "0 -> 1 -> 2 -> 3 -> 0", "* ranks 0-3: in MPI_Recv"),
    "cycle_with_dependents": ("deadlock", [1, 2], "1 -> 2 -> 1", "  ranks 0,3: in MPI_Recv"),
    "mutual_send": ("deadlock", [0, 1], "waits to send 1048576 bytes to rank 1"),
    "send_to_self": ("deadlock", [3], "waits for itself in MPI_Ssend"),
    "wrong_tag": ("deadlock", [1, 2], "to rank 2, tag 7", "only the tag differs"),
    "wrong_communicator": ("deadlock", [1, 2], "tag 7 on halo", "only the communicator differs"),
    "wrong_destination": ("deadlock", [1, 2], "only the destination differs"),
    "one_receive_too_many": ("deadlock", [0], "from any rank"),
    "wait_cycle": ("deadlock", [2, 3], "in MPI_Waitall", "since MPI_Irecv"),
    "polling_cycle": ("deadlock", [0, 1], "polling with MPI_Test", "polling with MPI_Iprobe"),
    "never_started": ("deadlock", [0, 3], "rank 3 waits to receive from rank 0"),
    "skipped_barrier": ("deadlock", [2], "ranks 0-1,3: in MPI_Barrier", "waits for rank 2"),
    "unmatched_collective": ("deadlock", [1], "rank 1 waits for ranks 0,2-3"),
    "different_collectives": ("deadlock", [1], "their functions differ"),
    "different_roots": ("deadlock", [3], "their roots differ"),
    "crossed_collectives": ("deadlock", [0], "ranks 1-3: in MPI_Barrier"),
    "skipped_fence": ("deadlock", [3], "in MPI_Win_fence"),
    "held_lock": ("deadlock", [1, 2], "rank 2 waits for rank 1"),
    "epoch_never_started": ("deadlock", [0, 3], "in MPI_Win_wait", "rank 0 waits for rank 3"),
    "busy": ("hang", [2], "* rank 2: outside MPI for"),
    "busy_thread": ("deadlock", [0, 1], "a thread that was outside MPI might"),
    "infinite_exchange": ("hang", [0, 1], "still made MPI calls"),
    "bad_index": ("crash", [1], "SIGSEGV"),
    "bad_buffer": ("crash", [2], "SIGSEGV in MPI_Allreduce"),
    "assertion": ("crash", [2], "SIGABRT", "run_assertion at faults.c"),
    "killed": ("crash", [3], "not by the launcher"),
    "mpi_abort": ("abort", [1], "MPI_Abort with code 42", "run_mpi_abort at faults.c"),
    "truncation": ("abort", [3], "rank 0 sent 8 bytes, and the receive buffer holds 4"),
    "different_sizes": ("abort", [2], "their sizes differ"),
    "invalid_rank": ("abort", [3], "not a rank of the communicator"),
    "invalid_operation": ("abort", [1], "fatal error in MPI_Allreduce"),
    "printing_peer": ("abort", [1], "fatal error in MPI_Allreduce"),
    "early_exit": ("exit", [2], "status 3 without calling MPI_Finalize", "run_early_exit at faults.c"),
    "no_finalize": ("exit", [0], "status 0 without calling MPI_Finalize"),
    "handled_error": ("ok", []),
    "slow_but_correct": ("ok", []),
}


def find_marked_line(marker):
    return next(line_number for line_number, line in enumerate(SOURCE, 1) if line.endswith(f"/* {marker} */"))


def record_until_idle(sandbox, mpi, rank_count, *command, wait_for_idle=True):
    """Records until every rank has printed a line and no journal grows, and stops the launcher."""
    job = sandbox.create_job()
    output = sandbox.directory / "output"
    with output.open("w") as file:
        launcher = sandbox.start(*mpi.get_launch_argv(rank_count), *job.get_record_argv(), *command,
                                 env=mpi.environment,
                                 stdout=file)

    def read_journal_headers():
        headers = []
        for path in sorted(job.directory.glob("rank-*/rrmpi-journal")):
            with path.open("rb") as journal:
                headers.append(journal.read(24))
        return headers

    def is_idle():
        before = read_journal_headers()
        time.sleep(0.7)
        return read_journal_headers() == before or not wait_for_idle

    wait_until(lambda: output.read_text().count("started") == rank_count, "all ranks have started", 300)
    wait_until(is_idle, "no rank makes progress")
    launcher.send_signal(signal.SIGTERM)
    # Open MPI 5's launcher sometimes never exits after its ranks do.
    wait_until(lambda: all('"ended"' in path.read_text() for path in job.directory.glob("rank-*.json")),
               "every rank has exited")
    launcher.kill()
    sandbox.wait_for_exit(launcher, status=None)
    return job


def record_fault(sandbox, mpi, fault, rank_count=4):
    program = mpi.build("journal/faults.c", "-w")
    if FAULTS[fault][0] in ("deadlock", "hang"):
        return record_until_idle(sandbox, mpi, rank_count, program, fault, wait_for_idle=fault != "infinite_exchange")
    return sandbox.record(mpi, rank_count, program, fault, status=None)


def check_fault(sandbox, mpi, fault):
    verdict, culprits, *phrases = FAULTS[fault]
    job = record_fault(sandbox, mpi, fault)
    text = sandbox.run_rrmpi("explain", job.directory).stdout
    print(text)
    report = job.query_json("explain")
    assert (report["verdict"], report["culprits"]) == (verdict, culprits)
    assert all(phrase in text for phrase in phrases)
    assert len(text.splitlines()) <= 40
    if verdict == "ok":
        assert len(text.splitlines()) == 1 and report["next"] is None
    else:
        assert text.splitlines()[-1] == f"Next: {report['next']}"
        assert shlex.split(report["next"])[:4] == ["rrmpi", "replay", str(job.directory), "--rank"]
        assert int(shlex.split(report["next"])[4]) in culprits
    return report


@pytest.mark.parametrize("fault", [name for name in FAULTS
                                   if name not in ("bad_index", "wrong_tag", *DETECTED_BY_MPI)])
def test_explain_fault(sandbox, mpi, fault):
    check_fault(sandbox, mpi, fault)


@pytest.mark.on("debian-mpich", *OTHER_MPIS)
def test_crash_report_identifies_sender(sandbox, mpi):
    report = check_fault(sandbox, mpi, "bad_index")
    assert [frame["function"] for frame in report["backtrace"]] == ["increment_element", "run_bad_index", "main"]
    assert report["backtrace"][0]["line"] == find_marked_line("crash")
    [message] = report["received"]
    assert (message["line"], message["tag"]) == (find_marked_line("receive"), 5)
    assert (message["match"]["rank"], message["match"]["line"]) == (3, find_marked_line("send"))


@pytest.mark.on("debian-mpich", *OTHER_MPIS)
def test_report_send_with_mismatched_tag(sandbox, mpi):
    [unmatched_send] = check_fault(sandbox, mpi, "wrong_tag")["unreceived"]
    assert (unmatched_send["rank"], unmatched_send["line"]) == (1, find_marked_line("send"))
    assert unmatched_send["near_miss"]["receive"]["tag"] == 8


@pytest.mark.on(*OTHER_MPIS)
@pytest.mark.parametrize("fault", ["assertion", "mpi_abort", "truncation", "early_exit"]
                         if FULL else ["truncation"])
def test_identify_failed_rank_on_other_libraries(sandbox, mpi, fault):
    check_fault(sandbox, mpi, fault)


@pytest.mark.on("debian-mpich", "openmpi5")
@pytest.mark.parametrize("fault", DETECTED_BY_MPI)
def test_explain_error_detected_by_mpi(sandbox, mpi, fault):
    check_fault(sandbox, mpi, fault)


def test_fatal_error_is_cause_only_before_first_stop(sandbox, mpi):
    """Under load, the interval between the two is below the resolution of the journal's time samples."""
    job = record_fault(sandbox, mpi, "different_sizes")
    journal = (job.directory / "rank-0/rrmpi-journal").read_bytes()
    word_count = struct.unpack_from("<Q", journal, 16)[0] >> 28
    seconds, nanoseconds = struct.unpack_from("<qq", journal, 8 * (word_count - 2))
    path = job.directory / "rank-1.json"
    metadata = json.loads(path.read_text())
    del metadata["check"]
    for delay, verdict in [(1e-5, "abort"), (-1e-5, "hang")]:
        path.write_text(json.dumps({**metadata, "stopped_at": seconds + nanoseconds / 1e9 + delay}))
        assert job.query_json("explain")["verdict"] == verdict


def test_abbreviate_report_of_many_ranks(sandbox, mpi):
    job = record_fault(sandbox, mpi, "receive_cycle", 12)
    text = sandbox.run_rrmpi("explain", job.directory).stdout
    assert "* ranks 0-11: in MPI_Recv" in text and "7 -> (4 more) -> 0" in text
    assert len(text.splitlines()) < 16
    assert [call["rank"] for call in job.query_json("explain")["cycle"]] == list(range(12))


@pytest.mark.quick
def test_explain_with_unrecorded_ranks(sandbox, mpi):
    job = sandbox.record(mpi, 4, mpi.build("journal/faults.c", "-w"), "bad_index",
                         options=["--ranks", "1"], status=None)
    report = job.query_json("explain")
    assert (report["verdict"], report["culprits"]) == ("crash", [1])
    assert [(item["peer"], item["pairing"]) for item in report["received"]] == [(3, "unknown")]
