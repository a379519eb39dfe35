"""Measures `rrmpi check`, `log --last` and the shim's cost per call. TEST_BENCH_SCALE scales the runs' length."""
import os
import re
import subprocess
import tempfile
import time

from harness import RRMPI, TEST_DIRECTORY, Mpi, Sandbox
from test_formats import FORMAT_1_COMMIT, build_commit

SCALE = float(os.environ.get("TEST_BENCH_SCALE", 1))
RANK_COUNT, CALLS_PER_ROUND_TRIP, REPEAT_COUNT, TIMEOUT_SECONDS = 2, 4, 5, 3600
COLUMNS = ["job", "verify, s", "check, s", "check / verify", "check's memory, MiB", "check --no-replay, s",
           "explain, s", "log --last 20, s", "log / explain"]


def measure_command(sandbox, *arguments):
    """Returns the elapsed seconds, and the peak resident MiB of the largest process."""
    start = time.monotonic()
    process = sandbox.start(RRMPI, *arguments, stdout=subprocess.DEVNULL, stderr=None)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.monotonic() - start, usage.ru_maxrss / 1024


def print_heading(columns):
    print("\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")


def report_job(name, job):
    """Prints a row of COLUMNS. Returns the seconds and the MiB of `check`."""
    def measure_fastest(command, *options):
        return min(measure_command(job.sandbox, command, job.directory, *options)[0] for _ in range(REPEAT_COUNT))

    verify_seconds, _ = measure_command(job.sandbox, "verify", job.directory)
    check_seconds, memory = measure_command(job.sandbox, "check", job.directory)
    journal_seconds, _ = measure_command(job.sandbox, "check", job.directory, "--no-replay")
    explain_seconds, log_seconds = measure_fastest("explain"), measure_fastest("log", "--last", 20)
    print(f"| {name} | {verify_seconds:.2f} | {check_seconds:.2f} | {check_seconds / verify_seconds:.2f} "
          f"| {memory:.0f} | {journal_seconds:.2f} | {explain_seconds:.2f} | {log_seconds:.2f} "
          f"| {log_seconds / explain_seconds:.2f} |", flush=True)
    job.remove()
    return check_seconds, memory


def report_commands(sandbox, mpi):
    print_heading(COLUMNS)
    short, long = [
        report_job(f"{call_count:,} calls", sandbox.record(
            mpi, RANK_COUNT, mpi.build("bench.c", "-O2"), "pingpong", call_count // CALLS_PER_ROUND_TRIP, 8,
            timeout=TIMEOUT_SECONDS)) for call_count in (int(SCALE * 1e6), int(SCALE * 1e7))]
    script = re.sub(r"^run (\d+)", lambda match: f"run {int(SCALE * int(match[1]))}",
                    (TEST_DIRECTORY / "programs/melt.lammps").read_text(), flags=re.M)
    (sandbox.directory / "melt.in").write_text(script)
    report_job("LAMMPS", sandbox.record(Mpi("debian-openmpi"), RANK_COUNT, "lmp", "-log", "none", "-in", "melt.in",
                                        timeout=TIMEOUT_SECONDS))
    print(f"\nFor 10 times the calls, check takes {long[0] / short[0]:.1f} times the time "
          f"and {long[1] / short[1]:.1f} times the memory.")


def count_instructions(sandbox, program, rrmpi):
    """Returns a dictionary from MPI calls to the instructions that the shim of `rrmpi` executes for them."""
    with tempfile.TemporaryDirectory() as directory:
        output = sandbox.run(program, rrmpi.with_name("librrmpi.so"), cwd=directory).stdout
    return {name: int(count) for name, count in re.findall(r"^(MPI_.*): (\d+)$", output, re.M)}


def report_call_costs(sandbox, mpi):
    program = mpi.build("journal/call_costs.c", "-O1", "-w")
    released = count_instructions(sandbox, program, build_commit(sandbox, FORMAT_1_COMMIT))
    print_heading(["call", "the shim's instructions", "in rrmpi 0.1.0", "ratio"])
    for name, count in count_instructions(sandbox, program, RRMPI).items():
        print(f"| {name} | {count} | {released[name]} | {count / released[name]:.2f} |", flush=True)


def main():
    with tempfile.TemporaryDirectory() as directory:
        sandbox, mpi = Sandbox(directory), Mpi("debian-mpich")
        report_call_costs(sandbox, mpi)
        report_commands(sandbox, mpi)


if __name__ == "__main__":
    main()
