"""The selection and summary options of rrmpi log, against the unfiltered log."""
from collections import Counter


def list_call_ids(calls):
    return [(call["rank"], call["call"]) for call in calls]


def test_select_and_summarise_calls(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("gdb/ring.c"), 2)
    calls = job.read_log()
    count = len(calls) // 2
    for options, numbers in [
        (["--last", 3], range(count - 2, count + 1)),
        (["--last", 1000], range(1, count + 1)),
        (["--calls", " 4 - 6 "], [4, 5, 6]),
        (["--calls", "5"], [5]),
        (["--calls", "-2"], [1, 2]),
        (["--calls", f"{count}-"], [count]),
        (["--calls", "4-9", "--last", 2], [8, 9]),
        (["--calls", "900-", "--last", 2], []),
        (["--function", "waitall", "--last", 1], [68]),
        (["--communicator", "self"], []),
    ]:
        assert list_call_ids(job.read_log(*options)) == [(rank, number) for rank in (0, 1) for number in numbers]
    assert job.read_log("--communicator", " World ") == [
        call for call in calls
        if "MPI_COMM_WORLD" in [item["communicator"] for item in (call, *call["completed"])]]
    for text, message in [("9-4", "ends before it starts"), ("x", "whole number"), ("", "whole number")]:
        assert message in sandbox.run_rrmpi("log", job.directory, "--calls", text, status=2).stderr

    sites = job.read_log("--summary")
    assert {(site["function"], site["line"]): site["calls"] for site in sites} == Counter(
        (call["function"], call["line"]) for call in calls)
    assert sum(site["bytes"] for site in sites) == sum(
        transfer.get("bytes", 0) for call in calls for transfer in call["transfers"]) > 0
    assert {site["ranks"] for site in sites} == {"0-1"}
    assert [site["seconds"] for site in sites] == sorted((site["seconds"] for site in sites), reverse=True)
    table = sandbox.run_rrmpi("log", job.directory, "--summary", "--function", "waitall").stdout.splitlines()
    assert len(table) == 2 and table[1].split()[1:5] == ["4", "0", "0-1", "MPI_Waitall"]
