"""rrmpi log --values, against the values that the program is known to send."""
import pytest


def list_values(calls, rank, direction, **keys):
    return [message["values"] for call in calls for message in call["messages"]
            if call["rank"] == rank and message["direction"] == direction
            and all({**call, **message}[key] == value for key, value in keys.items())]


@pytest.mark.parametrize("payloads", ["all", "none"])
def test_log_values_of_each_kind_of_call(sandbox, mpi, payloads):
    count = 3000 if payloads == "all" else 20
    job = sandbox.record(mpi, 2, mpi.build("diff/messages.c"), count, options=["--payloads", payloads])
    calls = job.read_log("--values")
    for tag, values in [(1, [0.1, 0.2, 1 / 3]), (2, [ord("p"), 2.5, -3]), (3, list(range(50000))), (9, [99])]:
        assert list_values(calls, 0, "send", tag=tag) == list_values(calls, 1, "receive", tag=tag) == [values]
    for rank in 0, 1:
        numbers = [[2 * i + rank] for i in range(count)]
        assert list_values(calls, rank, "send", tag=4) == list_values(calls, 1 - rank, "receive", tag=4) == numbers
        assert list_values(calls, rank, "send", function="MPI_Allreduce") == [[1.5, -2]]
        assert list_values(calls, rank, "receive", function="MPI_Allreduce") == [[3, -4]]
        assert list_values(calls, rank, "send", function="MPI_Igather") == [[10 + rank]]
        assert list_values(calls, rank, "receive", function="MPI_Get") == [[11 - rank]]
    assert list_values(calls, 0, "receive", function="MPI_Wait") == [[10], [11]]
    if payloads == "none":
        return
    text = sandbox.run_rrmpi("log", job.directory, "--values", "--rank", 0, "--calls", "-8").stdout
    for expected in ["to rank 1, tag 1: MPI_DOUBLE 0.1 0.2 0.3333333333333333\n",
                     "to rank 1, tag 2: MPI_CHAR 'p'; MPI_DOUBLE 2.5; MPI_SHORT -3\n",
                     " 14 15 and 49984 more values\n", "COMPLEX (3, -4)\n"]:
        assert expected in text
    assert "cannot be combined" in sandbox.run_rrmpi("log", job.directory, "--values", "--summary", status=2).stderr
