"""./dev bench: runs the benchmarks, and prints their results as Markdown tables."""
import argparse
import os
import subprocess
import sys
import tempfile

import bench_check
import bench_commands
import bench_diff
import bench_journal
import bench_nan
import bench_payloads
import bench_print
import bench_reverse
import bench_transport
import bench_unbuffered
from harness import BUILD, MATRIX, TEST_DIRECTORY, TEST_SSH, Mpi, Sandbox

LIBRARIES = ["mpich4-ucx", "mpich4-ofi", "mpich5", "openmpi5", "intel"]
JOB_BENCHMARKS = {name: getattr(bench_transport, f"report_{name}")
                  for name in ("transport", "hosts", "application", "idle")}
JOB_BENCHMARKS["payloads"] = bench_payloads.report_payloads
JOB_BENCHMARKS["unbuffered"] = bench_unbuffered.report_unbuffered
OTHER_BENCHMARKS = {"reverse": bench_reverse.main, "print": bench_print.main,
                    "journal": bench_journal.main, "commands": bench_commands.main,
                    "device": lambda: subprocess.run([TEST_DIRECTORY / "device/bench"], check=True)}
OTHER_BENCHMARKS["check"] = bench_check.main
OTHER_BENCHMARKS["nan"] = bench_nan.main
OTHER_BENCHMARKS["diff"] = bench_diff.main


def main():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    job_parts = {**JOB_BENCHMARKS, **bench_payloads.SINGLE_PARTS}
    parser.add_argument("--only", action="append", choices=[*job_parts, *OTHER_BENCHMARKS], help="run this part")
    parser.add_argument("--mpi", action="append", choices=MATRIX["mpi"], help="time this library")
    options = parser.parse_args()
    for part in options.only or [*JOB_BENCHMARKS, *OTHER_BENCHMARKS]:
        if part in OTHER_BENCHMARKS:
            OTHER_BENCHMARKS[part]()
        elif not os.path.exists(TEST_SSH):
            # The manual and native runs use any available network interface, so isolate them.
            subprocess.run([TEST_DIRECTORY / "hosts.sh", "2", sys.executable, __file__, f"--only={part}",
                            *(f"--mpi={name}" for name in options.mpi or [])], check=True)
        else:
            with tempfile.TemporaryDirectory(dir=BUILD) as directory:
                os.chdir(directory)
                job_parts[part](Sandbox(directory), [Mpi(name) for name in options.mpi or LIBRARIES])


if __name__ == "__main__":
    main()
