"""Replays each MPI feature and language binding on each library that supports it without rrmpi."""
import pytest

from harness import FULL, MATRIX, ROOT, TEST_DIRECTORY, choose_by_mode, sample_cases

LANGUAGES = {"cxx": ["sum.cc", "-DOMPI_SKIP_MPICXX"], "mpif-h": ["sum.F90", "-DBINDING=0"],
             "use-mpi": ["sum.F90", "-DBINDING=1"], "mpi-f08": ["sum.F90", "-DBINDING=2"], "python": []}
SEPARATE_FEATURES = ["threads", "openmp", "sessions", "spawn", *LANGUAGES]
GROUPS = [[name for name in MATRIX["feature"] if name not in SEPARATE_FEATURES], ["threads", "openmp"], ["sessions"]]


def list_supporting_mpis(feature):
    return [name for name, row in MATRIX["mpi"].items() if feature not in row.get("lacks", {})]


@pytest.mark.parametrize("mpi, features", [
    pytest.param(name, group, id=f"{name}-{group[0]}") for index, group in enumerate(GROUPS)
    for name in sample_cases(list_supporting_mpis(group[0]), [1, 4, 7][index])], indirect=["mpi"])
def test_replay_features(sandbox, mpi, features):
    job = sandbox.record(mpi, 3, mpi.build("features.c", "-fopenmp"), *features)
    for feature in features:
        assert job.result.stdout.count(f"passed {feature}:") == 3
    job.check_replay(3)


@pytest.mark.parametrize("mpi, language", sample_cases(
    [(name, language) for language in LANGUAGES for name in list_supporting_mpis(language)], 2), indirect=["mpi"])
def test_replay_language_bindings(sandbox, mpi, language):
    command = [mpi.build(*LANGUAGES[language])] if LANGUAGES[language] else [
        mpi.config.get("python", mpi.prefix / "bin/python"), TEST_DIRECTORY / "programs/sum.py"]
    job = sandbox.record(mpi, 2, *command)
    assert job.result.stdout.count("has the sum 1") == 2
    job.check_replay(2)


@pytest.mark.on(*sample_cases(list_supporting_mpis("spawn"), 3))
@pytest.mark.timeout(1800)
def test_spawn_in_a_loop(sandbox, mpi):
    child_count = choose_by_mode(3, 200)
    job = sandbox.record(mpi, 1, mpi.build("spawner.c"), child_count, timeout=60 + 5 * child_count)
    assert "descriptors gained: 0" in job.result.stdout
    job.check_replay(1 + child_count)


@pytest.mark.on(*(MATRIX["mpi"] if FULL else ["debian-mpich", "intel", "openmpi5"]))
def test_reject_window_shared_across_ranks(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("spanning_window.c"))
    assert job.result.stdout.count("error: MPI_Win_allocate_shared cannot span ranks") == 2
    job.check_replay(2)


def format_support_table():
    rows = MATRIX["mpi"].values()
    reasons = list(dict.fromkeys(reason for row in rows for reason in row.get("lacks", {}).values()))
    lines = [["", *(row["title"] for row in rows)], ["---"] * (len(rows) + 1)]
    for feature, title in MATRIX["feature"].items():
        row_reasons = [row.get("lacks", {}).get(feature) for row in rows]
        lines.append([title, *(f"({reasons.index(reason) + 1})" if reason else "yes" for reason in row_reasons)])
    return ("".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n"
            + "".join(f"{number}. Not run: {reason}.\n" for number, reason in enumerate(reasons, 1)))


@pytest.mark.quick
def test_docs_contain_support_table():
    assert format_support_table() in (ROOT / "docs/mpis.md").read_text(), format_support_table()
