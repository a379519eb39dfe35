"""Times rrmpi diff over verify, with a difference near the end. TEST_BENCH_SCALE scales the runs' length."""
import json
import os
import tempfile

from harness import Mpi, Sandbox, measure_seconds

SCALE = float(os.environ.get("TEST_BENCH_SCALE", 1))
TIMEOUT_SECONDS = 3600
WORKLOADS = {"small messages": (5_000_000, 4), "computation": (50_000, 400_000)}  # steps and cells


def measure_workload(sandbox, mpi, step_count, cell_count):
    program = mpi.build("diff/relaxation.c", "-O2")
    first, second = (sandbox.record(mpi, 2, program, step_count, cell_count, variation, options=["--payloads", "all"],
                                    timeout=TIMEOUT_SECONDS) for variation in ("none", "bit"))

    def run_diff():
        result = json.loads(sandbox.run_rrmpi("diff", first.directory, second.directory, "--json", status=1,
                                              timeout=TIMEOUT_SECONDS).stdout)
        assert result["call"] == 2 * step_count - 1 and result["origin"]["function"] == "vary_run", result

    seconds = (measure_seconds(sandbox.run_rrmpi, "verify", second.directory, timeout=TIMEOUT_SECONDS),
               measure_seconds(run_diff))
    first.remove()
    second.remove()
    return seconds


def main():
    print("\n| 2 ranks | calls of a rank | verify, s | diff, s | ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        sandbox = Sandbox(directory)
        for name, (max_step_count, cell_count) in WORKLOADS.items():
            for step_count in (max(int(max_step_count * SCALE / divisor), 3) for divisor in (10, 1)):
                verify, diff = measure_workload(sandbox, Mpi("debian-mpich"), step_count, cell_count)
                print(f"| {name} | {2 * step_count:,} | {verify:.2f} | {diff:.2f} | {diff / verify:.2f} |", flush=True)
