"""Times LAMMPS under an rr that has no syscall buffer, as on RHEL's kernels. Runs under hosts.sh."""
import math
import re
import statistics

from bench_payloads import ENVIRONMENT, HOSTS, SCALE, TIMEOUT_SECONDS, build_lammps_command
from bench_transport import REPEATS, get_launcher_argv, print_heading, print_row
from harness import Mpi
from test_unbuffered import get_unbuffered_argv


def report_unbuffered(sandbox, _):
    """At full scale, about half of the steps are past the payload budget."""
    step_count = math.ceil(2000 * SCALE)
    command = build_lammps_command(sandbox, step_count)

    def measure_loop(job=None):
        result = sandbox.run(*get_launcher_argv(Mpi("debian-openmpi"), HOSTS),
                             *([*get_unbuffered_argv(), *job.get_record_argv()] if job else []), *command,
                             env=ENVIRONMENT, timeout=TIMEOUT_SECONDS)
        if job:
            assert "without rr's syscall buffer" in result.stderr
            job.remove()
        return float(re.search(r"Loop time of (\S+)", result.stdout)[1])

    runs = [(measure_loop(), measure_loop(sandbox.create_job())) for _ in range(REPEATS)]
    native, recorded = map(statistics.median, zip(*runs))
    print_heading("application", "native loop s", "rrmpi loop s, no syscall buffer", "rrmpi / native")
    print_row([f"LAMMPS, {step_count} steps", f"{native:.1f}", f"{recorded:.1f}", f"{recorded / native:.2f}"])
