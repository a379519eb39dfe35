"""Compares the data flow and the wait-for graph that the analysis derives with oracles, on seeded random programs."""
import json
import random

import pytest

from debugging import get_line_pattern, run_gdb_steps
from harness import BUILD, FULL, MATRIX, choose_by_mode
from test_explain import record_until_idle

MPIS = list(MATRIX["mpi"]) if FULL else ["debian-mpich", "debian-openmpi"]
FIRST_REDUCTION = 15  # in enum operation of type_maps.c
BLOCKING_CALLS = ["receive", "synchronous_send", "eager_send", "broadcast", "gather", "neighbors", "group", "intercomm"]


@pytest.mark.on(*MPIS)
@pytest.mark.parametrize("seed", range(choose_by_mode(1, 4)))
def test_random_datatypes_flow_as_packed(sandbox, mpi, seed):
    job = sandbox.record(mpi, 3, mpi.build("journal/type_maps.c", "-w"), sum(mpi.name.encode()) + seed,
                         choose_by_mode(3, 20))
    rows = [[line.split() for line in (sandbox.directory / f"flows.{rank}").read_text().splitlines()]
            for rank in range(3)]
    arenas, size = [int(header[0]) for header, *_ in rows], int(rows[0][0][1])
    cases = [(rank, rows[rank][index:index + 3]) for rank in range(3) for index in range(1, len(rows[rank]), 3)]
    queries = "".join(f"{rank} {planes[0][1]} {planes[0][2]} {arenas[rank] + size} {size}\n" for rank, planes in cases)
    answers = sandbox.run(BUILD / "replaytest/fuzz/print_flows", job.directory, input=queries).stdout.splitlines()
    written_operations = set()
    for (rank, planes), answer in zip(cases, answers, strict=True):
        operation = int(planes[0][0])
        tags = zip(*(bytes.fromhex(plane[3]) for plane in planes))
        for index, ((source_rank, low, high), sources) in enumerate(zip(tags, json.loads(answer), strict=True)):
            expected = [source_rank, arenas[source_rank] + high * 256 + low]
            description = f"operation {operation}, rank {rank}, call {planes[0][1]}, byte {index}"
            if expected == [rank, arenas[rank] + size + index]:
                assert sources == [], description
            else:
                assert expected in sources if operation >= FIRST_REDUCTION else sources == [expected], description
                written_operations.add(operation)
    assert written_operations == set(range(FIRST_REDUCTION + 2))


@pytest.mark.on("debian-mpich", *["debian-openmpi"] * FULL)
@pytest.mark.parametrize("seed", range(choose_by_mode(2, 24)))
def test_find_planted_deadlock(sandbox, mpi, seed):
    """An odd seed plants a chain that ends at an idle rank, whose decoys would close a cycle."""
    generator = random.Random(f"{mpi.name} {seed}")
    ranks = generator.sample(range(4), 4)
    idle_rank, is_cycle = ranks[-1], seed % 2 == 0
    length = generator.randint(2, 3)
    peers = dict(zip(ranks, ranks[1:] + ranks[:1]))
    if is_cycle:
        peers |= {rank: ranks[0] for rank in ranks[length - 1:-1]}
    calls = dict(zip(ranks, generator.sample(BLOCKING_CALLS, 3) + ["idle"]))
    arguments = []
    for rank in range(4):
        decoy = next(other for other in ranks if other not in (rank, peers[rank]))
        arguments += [calls[rank], peers[rank], decoy]
    job = record_until_idle(sandbox, mpi, 4, mpi.build("journal/planted_wait.c", "-w"), idle_rank, *arguments)
    report = job.query_json("explain")
    expected = ("deadlock", sorted(ranks[:length])) if is_cycle else ("hang", [idle_rank])
    assert (report["verdict"], report["culprits"]) == expected, arguments


@pytest.mark.on("debian-mpich", *["debian-openmpi"] * FULL)
def test_trace_one_sided_transfers(sandbox, mpi):
    source = "journal/windows.c"
    job = sandbox.record(mpi, 2, mpi.build(source))
    assert "but rank 1 never made rank 0's MPI_Bcast" in job.query_json("explain")["summary"]
    run_gdb_steps(
        job, 0,
        ("mpi origin fetched", "MPI_Get", "Rank 1 wrote it at " + get_line_pattern(source, "read by the get")),
        "mpi back",
        ("mpi origin cells[1]", "MPI_Put", "Rank 1 wrote it at " + get_line_pattern(source, "the last put")),
        "mpi back",
        ("mpi origin cells[2]", "MPI_Accumulate", "combined its buffer"),
        options=["--call", len(job.read_log("--rank", 0))])
