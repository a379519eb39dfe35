"""The call journal and `rrmpi log`."""
import random
import shlex
import shutil
import struct

import pytest

from harness import MATRIX, choose_by_mode, sample_cases


def index_calls(job, *options):
    return {(call["rank"], call["call"]): call for call in job.read_log(*options)}


def get_call_key(match):
    return match["rank"], match["call"]


@pytest.mark.on(*sample_cases(MATRIX["mpi"], 4))
def test_random_programs_pair_exactly(sandbox, mpi):
    program = mpi.build("journal/random.c", "-w")
    for seed in range(choose_by_mode(1, 10)):
        job = sandbox.record(mpi, 4, program, sum(mpi.name.encode()) + seed, 12)
        calls = index_calls(job)
        payloads = [tuple(map(int, line.split())) for line in job.result.stdout.splitlines()]
        assert len(payloads) == 12 * (24 + 4)
        for rank, call, *sender in payloads:
            assert get_call_key(calls[rank, call]["match"]) == tuple(sender)
            assert get_call_key(calls[tuple(sender)]["transfers"][0]["match"]) == (rank, call)
        for call in calls.values():
            assert call["file"].endswith("random.c") and call["returned"]
            assert all(item["completed_by"] or "empty_polls" in call for item in call["transfers"])
        job.verify(4)
        assert job.query_json("explain")["verdict"] == "ok"


def record_case(sandbox, mpi, rank_count, *arguments, **options):
    return sandbox.record(mpi, rank_count, mpi.build("journal/cases.c"), *arguments, **options)


def list_transfers(calls, direction):
    return [(key, item) for key, call in calls.items() for item in call["transfers"]
            if item["direction"] == direction]


@pytest.mark.on("debian-mpich", "openmpi5")
def test_threads_pair_exactly_only_on_their_own_tags(sandbox, mpi):
    job = record_case(sandbox, mpi, 2, "threads")
    calls = index_calls(job)
    shared = sorted(key for key, item in list_transfers(calls, "send") if item["tag"] == 99)
    receives = list_transfers(calls, "receive")
    assert len(receives) == 3 * 41 and len(shared) == 3
    for key, item in receives:
        if item["tag"] == 99:
            assert item["pairing"] == "ambiguous" and "match" not in calls[key]
            assert sorted(map(get_call_key, item["candidates"])) == shared
        else:
            [sent] = calls[get_call_key(item["match"])]["transfers"]
            assert (sent["tag"], sent["bytes"]) == (item["tag"], item["bytes"])
            assert calls[1, item["completed_by"]]["thread"] == calls[key]["thread"] > 0
    job.verify(2)


def test_freed_wildcard_makes_next_receive_ambiguous(sandbox, mpi):
    job = record_case(sandbox, mpi, 2, "freed_wildcard")
    (_, freed_receive), (_, next_receive) = list_transfers(index_calls(job), "receive")
    assert freed_receive["pairing"] == "unknown"
    assert [get_call_key(call) for call in next_receive["candidates"]] == [(0, 2), (0, 3)]
    assert "ambiguous: perhaps sent by its call 2 or 3" in sandbox.run_rrmpi("log", job.directory).stdout


@pytest.mark.on("mpich5", "debian-openmpi")
def test_messages_that_may_overtake_are_ambiguous(sandbox, mpi):
    receives = list_transfers(index_calls(record_case(sandbox, mpi, 2, "overtaking"), "--rank", 0), "receive")
    assert [item["pairing"] for _, item in receives] == ["ambiguous", "ambiguous", "exact"]


@pytest.mark.quick
def test_coalesce_consecutive_empty_polls(sandbox, mpi):
    calls = index_calls(record_case(sandbox, mpi, 1, "polls")).values()
    assert [call["function"] for call in calls] == [
        "MPI_Init_thread", "MPI_Irecv", "MPI_Test", "MPI_Iprobe", "MPI_Send", "MPI_Wait",
        "MPI_Finalize"]
    assert sum(call.get("empty_polls", 0) for call in calls) == 2000


def test_journal_persists_after_sigkill_without_system_calls(sandbox, mpi):
    def count_system_calls(count):
        job = record_case(sandbox, mpi, 1, "killed", count, status=None)
        job.verify(1)
        assert len(index_calls(job)) == 1 + count
        return sandbox.run_rrmpi("rr", "dump", "-b", job.directory / "rank-0").stdout.count("syscall")

    assert 100 < count_system_calls(30000) < count_system_calls(1) + 300


@pytest.mark.on("debian-mpich", "debian-openmpi")
@pytest.mark.parametrize("binding", ["-UMODERN", "-DMODERN"])
def test_log_fortran_calls(sandbox, mpi, binding):
    calls = index_calls(sandbox.record(mpi, 2, mpi.build("journal/bindings.F90", binding)))
    assert [call["function"] for key, call in calls.items() if key[0] == 1] == [
        "MPI_Init", "MPI_Irecv", "MPI_Wait", "MPI_Allreduce", "MPI_Finalize"]
    assert get_call_key(calls[1, 2]["match"]) == (0, 2)
    # For some other calls through mpi_f08, gfortran 12 itself writes the wrong line.
    assert [calls[key]["line"] for key in [(0, 2), (1, 2), (1, 4)]] == [16, 18, 21]


@pytest.mark.parametrize("order", ["$0:$LD_PRELOAD", "$LD_PRELOAD:$0"])
def test_second_pmpi_tool_intercepts_every_call(sandbox, mpi, order):
    tool = mpi.build("journal/tool.c", "-shared", "-fPIC")
    job = sandbox.record(mpi, 1, "sh", "-c", f'LD_PRELOAD="{order}" exec "$1" many 3', tool,
                         mpi.build("journal/cases.c"))
    assert job.result.stdout.count("the tool intercepted a send") == 3
    sends = index_calls(job, "--function", "send").values()
    assert [call["file"].rpartition("/")[2] for call in sends] == ["cases.c"] * 3


@pytest.mark.on("mpich5")
def test_spawned_ranks_pair_with_their_parent(sandbox, mpi):
    calls = index_calls(record_case(sandbox, mpi, 1, "spawn"))
    receives = list_transfers(calls, "receive")
    assert sorted(item["tag"] for _, item in receives) == [0, 1, 10, 11, 12]
    for (rank, _), item in receives:
        sent = calls[get_call_key(item["match"])]["transfers"][0]
        assert (sent["tag"], sent["peer"]) == (item["tag"], rank)


@pytest.mark.on("mpich5", "openmpi5")
def test_log_session_calls(sandbox, mpi):
    calls = index_calls(sandbox.record(mpi, 2, mpi.build("journal/sessions.c")))
    assert [(key[0], get_call_key(item["match"])[0]) for key, item in list_transfers(calls, "receive")] == [
        (0, 1), (1, 0)]


def test_log_call_times(sandbox, mpi):
    init, finalize = index_calls(record_case(sandbox, mpi, 1, "sleep")).values()
    assert 0 < init["start"] <= init["end"] <= finalize["start"] <= finalize["end"]
    assert finalize["start"] - init["end"] > 0.25


def test_escape_special_characters(sandbox, mpi):
    name = '"</script>\\ \x1b[2J\n\'$(x)'
    job = record_case(sandbox, mpi, 1, "names", name, status=None)
    job.directory = job.directory.rename(job.directory.with_name("it's $(here)"))
    call = index_calls(job)[0, 3]
    assert call["communicator"] == name and call["file"].endswith('a "quoted" <script>\'.c')
    report = job.query_json("explain")
    assert report["received"][0]["communicator"] == name
    assert report["backtrace"][-2]["file"].endswith('a "quoted" <script>\'.c')
    assert shlex.split(report["next"])[2] == str(job.directory)
    for command in "log", "explain":
        text = sandbox.run_rrmpi(command, job.directory).stdout
        assert '"</script>\\ ?[2J?\'$(x)' in text and "\x1b" not in text


@pytest.mark.quick
def test_filter_log_of_replaced_program(sandbox, mpi):
    program = shutil.copy(mpi.build("crash.c"), sandbox.directory)
    job = sandbox.record(mpi, 2, program)
    shutil.move(shutil.copy(mpi.build("hello.c"), sandbox.directory), program)
    assert list(index_calls(job, "--rank", "1")) == [(1, 1), (1, 2), (1, 3), (1, 4)]
    assert list(index_calls(job, "--peer", "1")) == [(0, 2)]
    assert list(index_calls(job, "--tag", "0")) == [(0, 2), (1, 2)]
    assert list(index_calls(job, "--function", " barrier ")) == [(0, 3), (1, 3)]
    assert list(index_calls(job, "--function", "mpi_*send", "--rank", "0-1")) == [(1, 2)]
    assert not index_calls(job, "--tag", "1")
    assert "no rank 2" in sandbox.run_rrmpi("log", job.directory, "--rank", "2", status=1).stderr
    line = sandbox.run_rrmpi("log", job.directory, "--peer", "1").stdout.splitlines()[1]
    line_number = index_calls(job)[0, 2]["line"]
    assert f"MPI_Recv at crash.c:{line_number}: 32 bytes from rank 1, tag 0, sent by its call 2" in line


def compute_commit_word(words):
    """Returns the header's commit word for the record `words`, as journal_format.h defines it."""
    digest = 0
    for word in [*words, 5 + len(words)]:
        digest = ((digest ^ word) * 0x9e3779b97f4a7c15 + 1) % 2**64
        digest ^= digest >> 32
    return (5 + len(words)) << 28 | digest >> 36


def test_report_corrupt_journal(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("journal/random.c", "-w"), 1, 2)
    path = job.directory / "rank-1/rrmpi-journal"
    original = path.read_bytes()
    length = (struct.unpack_from("Q", original, 16)[0] >> 28) * 8
    generator = random.Random(1)

    def flip_bit(offset):
        data = bytearray(original[:length])
        data[offset] ^= 1 << generator.randrange(8)
        return data

    for data in [b"", original[:20], original[:length - 8], *map(flip_bit, range(32)),
                 *(flip_bit(generator.randrange(40, length)) for _ in range(choose_by_mode(60, 2000)))]:
        path.write_bytes(data)
        assert str(path) in sandbox.run_rrmpi("explain", job.directory).stderr
    # With a matching checksum, only the reader's structural checks can detect the corruption.
    for _ in range(choose_by_mode(60, 2000)):
        data = flip_bit(generator.randrange(40, length))
        struct.pack_into("Q", data, 16, compute_commit_word(struct.unpack_from(f"{length // 8 - 5}Q", data, 40)))
        path.write_bytes(data)
        for command in "log", "explain":
            result = sandbox.run_rrmpi(command, job.directory, status=None)
            assert result.returncode == 0 or (result.returncode == 1 and str(path) in result.stderr)
    path.unlink()
    assert str(path) in sandbox.run_rrmpi("log", job.directory, "--rank", 1, status=1).stderr
