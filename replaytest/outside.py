"""./dev test-outside: third-party programs, unmodified, recorded, verified and checked on 4 ranks."""
import argparse
import collections
import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import BUILD, CACHE, MATRIX, TEST_DIRECTORY, Mpi, Sandbox

RANK_COUNT = 4
DIRECTORIES = ["pt2pt", "coll", "comm", "rma"]
TOO_LARGE = ["large_message", "pt2pt_large", "coll_large"]  # these allocate gigabytes per rank
# These break MPI's rules, so `rrmpi check` must report errors of exactly this kind.
EXPECTED_ERRORS = {
    "pt2pt/sendrecv3": "buffer_overlap",  # receives into the buffer of an incomplete MPI_Isend
    "coll/nonblocking": "buffer_overlap",  # passes element indices as MPI_Ialltoallw's byte displacements
    "rma/overlap_wins_put": "window_conflict",  # puts two values into one element, with no flush between them
}

Test = collections.namedtuple("Test", "mpi command success_pattern timeout")


def build_mpich_tests(mpi):
    """Builds MPICH's test suite, from Debian's source package, against `mpi`."""
    source_directory = CACHE / f"outside/{mpi.prefix.name}"
    subprocess.run(["bash", "-ec", f'''
        [ ! -f {source_directory}/built ] || exit 0
        source {TEST_DIRECTORY}/device/builds.sh
        fetch_source 4.2.1
        unpack_source {source_directory}
        cd {source_directory}/test/mpi
        export MPICH_CC=gcc
        ./configure MPICC={mpi.prefix}/bin/mpicc{mpi.suffix} MPIEXEC={mpi.mpiexec} CFLAGS="-O1 -g" \
            --disable-fortran --disable-cxx --disable-dependency-tracking
        for directory in util dtpools {" ".join(DIRECTORIES)}; do make -k -j "$(nproc)" -C $directory || true; done
        touch {source_directory}/built'''], check=True, stdout=subprocess.DEVNULL)
    return source_directory / "test/mpi"


def parse_timeout(fields):
    """Returns the timeout in a testlist line, or 0. It is short for xfail tests, most of which hang."""
    options = dict(field.split("=", 1) for field in fields if "=" in field)
    return 10 if "xfail" in options else int(options.get("timeLimit", 0))


def list_mpich_tests(mpi):
    """Returns each test program, with the arguments of its first testlist line."""
    suite, tests = build_mpich_tests(mpi), {}
    for directory in DIRECTORIES:
        for listing in (suite / directory / "testlist", suite / directory / "testlist.dtp"):
            for fields in map(str.split, listing.read_text().splitlines() if listing.exists() else []):
                if fields and fields[0] not in TOO_LARGE and (suite / directory / fields[0]).is_file():
                    command = [suite / directory / fields[0], *(field[4:] for field in fields if field[:4] == "arg=")]
                    tests.setdefault(f"{directory}/{fields[0]}", Test(mpi, command, "No Errors", parse_timeout(fields)))
    return tests


def list_intel_benchmarks():
    mpi = Mpi("intel")
    return {f"imb/{name}": Test(mpi, [mpi.prefix / "bin" / name, "-iter", 3, "-msglog", "3:18"],
                                "All processes entering MPI_Finalize", None)
            for name in ("IMB-MPI1", "IMB-NBC", "IMB-RMA")}


def get_failure(run_program, success_pattern):
    try:
        output = run_program()
    except AssertionError as error:
        if " timed out after " in str(error):
            return "timeout"
        return " ".join(str(error).split("\n", 1)[-1].split())[-300:]
    return None if re.search(success_pattern, output) else " ".join(output.split())[-300:]


def get_check_failure(name, job, timeout):
    findings = job.query_json("check", status=None, timeout=timeout)["findings"]
    errors = {finding["kind"]: finding for finding in findings if finding["severity"] == "error"}
    if name in EXPECTED_ERRORS and not errors.pop(EXPECTED_ERRORS[name], None):
        return f"check reports no {EXPECTED_ERRORS[name]}"
    return "; ".join(f"check reports {kind} at {error['location']}" for kind, error in errors.items())


def run_test(name, test, timeout):
    mpi, command, success_pattern, own_timeout = test
    timeout = own_timeout or timeout
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        sandbox, jobs = Sandbox(directory), []

        def record_and_verify():
            job = sandbox.record(mpi, RANK_COUNT, *command, timeout=timeout)
            jobs.append(job)
            sandbox.run_rrmpi("verify", job.directory, timeout=4 * timeout)
            return job.result.stdout

        # The native run is needed only if the recorded run fails.
        failure = get_failure(record_and_verify, success_pattern)
        native = failure and get_failure(
            lambda: sandbox.run(*mpi.get_launch_argv(RANK_COUNT), *command, env=mpi.environment,
                                timeout=timeout).stdout, success_pattern)
        failure = failure or get_check_failure(name, jobs[0], 4 * timeout)
        sandbox.kill_processes()
    outcome = "passes" if not failure else "fails without rrmpi too" if native else "FAILS"
    print(f"{name}: {outcome}" + f": {failure}" * bool(failure), flush=True)
    return Path(name).parent.name, outcome


def main():
    parser = argparse.ArgumentParser(prog="./dev test-outside", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the programs that match")
    parser.add_argument("--mpi", default="mpich4-ofi", choices=MATRIX["mpi"], help="for MPICH's tests")
    parser.add_argument("--timeout", default=180, type=int, help="timeout of each job, in seconds")
    options = parser.parse_args()
    tests = list_intel_benchmarks() | list_mpich_tests(Mpi(options.mpi))
    names = [name for name in tests if re.search(options.pattern, name)]
    with ThreadPoolExecutor(max(2, os.cpu_count() // RANK_COUNT)) as pool:
        counts = collections.Counter(pool.map(lambda name: run_test(name, tests[name], options.timeout), names))
    for (directory, outcome), count in sorted(counts.items()):
        print(f"{directory}: {count} {outcome}")
    return any(outcome == "FAILS" for _, outcome in counts)


if __name__ == "__main__":
    raise SystemExit(main())
