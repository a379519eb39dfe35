"""Times the commands that read a recording, at two sizes, and the search for a rare race."""
import statistics
import tempfile
import time

from harness import Mpi, Sandbox, measure_seconds

RANK_COUNT, ITERATIONS, SCALE_FACTOR = 2, 10000, 10
NATIVE_RUNS, SEARCH_COUNT, TIMEOUT_SECONDS = 200, 10, 60


def time_commands(sandbox, mpi, iterations):
    job = sandbox.record(mpi, RANK_COUNT, mpi.build("bench.c", "-O2"), "pingpong", iterations, 1024)
    with open(sandbox.directory / "printed", "w") as output_file:
        return {command: measure_seconds(sandbox.run_rrmpi, command, job.directory, *options, stdout=output_file)
                for command, *options in (["verify"], ["explain"], ["log"],
                                          ["timeline", "-o", f"{iterations}.html"],
                                          ["pack", "-o", f"{iterations}.tar.zst"])}


def report_scaling(sandbox, mpi):
    small, large = (time_commands(sandbox, mpi, count) for count in (ITERATIONS, SCALE_FACTOR * ITERATIONS))
    print(f"\nSeconds for a recording of {RANK_COUNT} ranks and this many round trips of 1 KiB")
    print(f"{'':10}{ITERATIONS:>10}{SCALE_FACTOR * ITERATIONS:>10}{'ratio':>10}")
    for command in small:
        print(f"{command:10}{small[command]:10.3f}{large[command]:10.3f}"
              f"{large[command] / small[command]:10.1f}", flush=True)


def report_rare_race(sandbox, mpi):
    program = mpi.build("rare.c")
    failures = sum(sandbox.run(*mpi.get_launch_argv(3), program, status=None).returncode != 0
                   for _ in range(NATIVE_RUNS))
    print(f"\nexamples/rare.c on 3 ranks failed in {failures} of {NATIVE_RUNS} native runs.")
    times = []
    for _ in range(SEARCH_COUNT):
        start = time.monotonic()
        result = sandbox.run_rrmpi("run", "-n", 3, "--until-failure", "--chaos", program, status=None,
                                   timeout=10 * TIMEOUT_SECONDS)
        times.append(time.monotonic() - start)
        assert "small < large" in result.stdout, result
    print(f"--until-failure --chaos reproduced the failure within {TIMEOUT_SECONDS} s in "
          f"{sum(seconds < TIMEOUT_SECONDS for seconds in times)} of {SEARCH_COUNT} searches: "
          f"median {statistics.median(times):.1f} s, longest {max(times):.1f} s.")


def main():
    with tempfile.TemporaryDirectory() as directory:
        sandbox, mpi = Sandbox(directory), Mpi("debian-mpich")
        report_scaling(sandbox, mpi)
        report_rare_race(sandbox, mpi)


if __name__ == "__main__":
    main()
