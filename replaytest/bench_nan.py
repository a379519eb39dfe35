"""Times `rrmpi nan` against `rrmpi verify`. TEST_BENCH_SCALE scales the runs' length."""
import os
import tempfile

from harness import Mpi, Sandbox, measure_seconds

SCALE = float(os.environ.get("TEST_BENCH_SCALE", 1))
STEP_COUNT, SWEEP_COUNT, TIMEOUT_SECONDS = int(500000 * SCALE), 100, 3600


def main():
    print("\n`nan` on 2 ranks, with one reduction for each step\n\n"
          "| steps | NaN | verify, s | nan, s | nan / verify |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        sandbox, mpi = Sandbox(directory), Mpi("debian-mpich")
        program = mpi.build("nan/sources.c", "-w", "-O3", "-fno-math-errno")
        for step_count in (STEP_COUNT // 10, STEP_COUNT):
            for mode, label in (("vector", "halfway"), ("none", "none")):
                job = sandbox.record(mpi, 2, program, mode, step_count, SWEEP_COUNT, timeout=TIMEOUT_SECONDS)
                verify = measure_seconds(sandbox.run_rrmpi, "verify", job.directory, timeout=TIMEOUT_SECONDS)
                report = {}
                nan = measure_seconds(lambda: report.update(job.query_json("nan", timeout=TIMEOUT_SECONDS)))
                assert report["found"] == (mode != "none"), report
                print(f"| {step_count:,} | {label} | {verify:.1f} | {nan:.1f} | {nan / verify:.2f} |", flush=True)
                job.remove()
