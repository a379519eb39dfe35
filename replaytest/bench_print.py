"""Times `rrmpi print` against `rrmpi verify`. TEST_BENCH_SCALE scales the runs' length."""
import tempfile

from bench_reverse import SECONDS, TIMEOUT_SECONDS
from debugging import get_location
from harness import Mpi, Sandbox, measure_seconds

PROGRAM = "inspection/timed_steps.c"
RANK_COUNT, STEP_COUNT = 2, 1000


def measure_ratios(sandbox, mpi, seconds):
    job = sandbox.record(mpi, RANK_COUNT, mpi.build(PROGRAM, "-O1"), seconds, timeout=TIMEOUT_SECONDS)

    def time_print(line_count, marker, *arguments):
        def run_print():
            result = sandbox.run_rrmpi("print", job.directory, "--at", get_location(PROGRAM, marker), *arguments,
                                       timeout=TIMEOUT_SECONDS)
            assert len(result.stdout.splitlines()) == line_count, result
        return measure_seconds(run_print) / verify_seconds

    verify_seconds = measure_seconds(sandbox.run_rrmpi, "verify", job.directory, timeout=TIMEOUT_SECONDS)
    return {"verify, seconds": verify_seconds,
            "1,000 hits for each rank": time_print(RANK_COUNT * STEP_COUNT, "end of the step", "step", "total"),
            "10 million hits, false integer condition": time_print(0, "hot loop", "--if", "i < 0", "i"),
            "10 million hits, false floating-point condition":
                time_print(0, "hot loop", "--if", "fabs(cells[i] - 0.5) > 1e6 || isnan(cells[i])", "i")}


def main():
    with tempfile.TemporaryDirectory() as directory:
        sandbox = Sandbox(directory)
        short, long = (measure_ratios(sandbox, Mpi("debian-mpich"), seconds) for seconds in (SECONDS / 10, SECONDS))
    print(f"\nTime of print over that of verify, {RANK_COUNT} ranks\n\n"
          f"| case | {SECONDS / 10:g} s run | {SECONDS:g} s run |\n|---|---|---|")
    for label in short:
        print(f"| {label} | {short[label]:.2f} | {long[label]:.2f} |")
