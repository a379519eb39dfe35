"""Times jobs natively, under rr with the best manual settings, and under rrmpi. Runs under hosts.sh."""
import os
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from harness import RRMPI, TEST_DIRECTORY, Job, Mpi, measure_seconds

REPEATS = 3
TIMEOUT_SECONDS = 120
SIZES = [8, 8192, 262144]
COLLECTIVES = [(pattern, size) for pattern in ("allreduce", "alltoall") for size in SIZES]

# Each entry is one job: the host of each rank, and its (pattern, message size) pairs.
ONE_HOST = [
    *((["h1"] * 2, [("pingpong", size)]) for size in (8, 2048, 8192, 1048576)),
    *((["h1"] * rank_count, [("halo", 8192)]) for rank_count in (2, 8)),
    *((["h1"] * rank_count, COLLECTIVES) for rank_count in (2, 8)),
]
TWO_HOSTS = [(["h1", "h2"], [workload]) for workload in [("halo", 8192), ("pingpong", 1048576)]]


@dataclass
class Timing:
    microseconds: list  # for each workload
    seconds: float
    bytes: int = 0
    replay_seconds: float = 0


def list_manual_settings(mpi, rank_count):
    """Returns the environments in which rr replays `mpi` without rrmpi. The fastest one is reported."""
    is_oversubscribed = rank_count > len(os.sched_getaffinity(0))
    if mpi.name == "intel":
        return []
    if mpi.is_open_mpi:
        return [{"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "tcp,self", "PMIX_MCA_gds": "hash",
                 "OMPI_MCA_mpi_yield_when_idle": value} for value in "01"[:1 + is_oversubscribed]]
    return [{"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "eth0",
             "FI_PROVIDER": "tcp", "MPIR_CVAR_ENABLE_HEAVY_YIELD": str(int(is_oversubscribed))}]


def get_launcher_argv(mpi, hosts):
    """Hydra and mpirun start on h1, so that a job of one host is local to them."""
    nsenter_argv = ["nsenter", "--target", Path("/run/hosts/h1").read_text().strip(), "--net", "--uts",
                    "--ipc", "--mount", f"--wd={os.getcwd()}"]
    return [*nsenter_argv, *(mpi.get_multihost_argv(hosts) if len(set(hosts)) > 1 else mpi.get_launch_argv(len(hosts)))]


def get_manual_record_argv(job):
    cores = sorted(os.sched_getaffinity(0))
    job.directory.mkdir()
    return ["bash", "-c", f'''rank=${{PMI_RANK:-$OMPI_COMM_WORLD_RANK}} cores=({" ".join(map(str, cores))})
        exec {RRMPI} rr record -o {job.directory}/rank-$rank \
            --bind-to-cpu=${{cores[rank % {len(cores)}]}} "$@"''', "-"]


def get_disk_usage(job):
    """Returns the bytes that `job` wrote, excluding hard links to libraries."""
    return sum(path.stat().st_blocks * 512 for path in job.directory.rglob("*")
               if path.is_file() and path.stat().st_nlink == 1)


def measure_job(sandbox, mpi, hosts, command, get_record_argv=None, env=None):
    job = sandbox.create_job()
    start = time.monotonic()
    result = sandbox.run(*get_launcher_argv(mpi, hosts), *(get_record_argv(job) if get_record_argv else []), *command,
                         env={**mpi.environment, **(env or {})}, timeout=TIMEOUT_SECONDS)
    seconds = time.monotonic() - start
    times = [float(line.split()[2]) for line in result.stdout.splitlines() if line.startswith("RESULT")]
    timing = Timing([statistics.median(times[index:index + REPEATS]) for index in range(0, len(times), REPEATS)],
                    seconds)
    if get_record_argv:
        timing.bytes = get_disk_usage(job)
        timing.replay_seconds = measure_seconds(sandbox.run_rrmpi, "verify", job.directory, timeout=TIMEOUT_SECONDS)
        job.remove()
    return timing


def count_received_bytes(pattern, size, rank_count):
    """Returns the payload bytes that all ranks receive in one iteration; a reduction's depends on the algorithm."""
    return size * {"pingpong": 2, "halo": 2 * rank_count, "allreduce": rank_count,
                   "alltoall": rank_count * (rank_count - 1)}[pattern]


def choose_iteration_count(pattern, size, rank_count, is_slow):
    """Returns an iteration count that takes about 1 s, or 0.2 s for each of the collectives.

    rr buffers several megabytes before it blocks on its compressor, so a shorter run with manual
    settings overstates the sustained throughput.
    """
    latency, bytes_per_microsecond = (100, 40) if is_slow else (2, 1000)
    estimate = (latency * rank_count**2 / 2 + 50 * rank_count * (pattern == "halo")
                + count_received_bytes(pattern, size, rank_count) / bytes_per_microsecond)
    return max(3, int((1e6 if pattern in ("pingpong", "halo") else 2e5) / estimate))


def compare_timings(sandbox, mpi, hosts, workloads):
    rank_count = len(hosts)

    def build_command(is_slow):
        return [mpi.build("bench_series.c", "-O2"),
                *(argument for pattern, size in workloads for _ in range(REPEATS)
                  for argument in (pattern, choose_iteration_count(pattern, size, rank_count, is_slow), size))]

    # MPICH busy-waits, and so takes a time slice for each message when ranks share a core.
    native = measure_job(sandbox, mpi, hosts, build_command(False)) if rank_count == 2 or mpi.is_open_mpi else None
    manual_timings = [measure_job(sandbox, mpi, hosts, build_command(True), get_manual_record_argv, env)
                      for env in list_manual_settings(mpi, rank_count)]
    recorded = measure_job(sandbox, mpi, hosts, build_command(False), Job.get_record_argv)
    for index, (pattern, size) in enumerate(workloads):
        manual = min((timing.microseconds[index] for timing in manual_timings), default=None)
        yield [mpi.config["title"], f"{rank_count} {pattern} {size}" + ", 2 hosts" * (len(set(hosts)) > 1),
               f"{native.microseconds[index]:.1f}" if native else "", f"{manual:.0f}" if manual else "",
               f"{recorded.microseconds[index]:.1f}", f"{manual / recorded.microseconds[index]:.1f}x" if manual else "",
               *(["", "", ""] if index else [
                   f"{recorded.bytes / 1e6:.0f}",
                   f"{recorded.bytes / count_payload_bytes(workloads, rank_count):.2f}"
                   * (workloads is not COLLECTIVES),
                   f"{recorded.replay_seconds / recorded.seconds:.2f}"])]


def count_payload_bytes(workloads, rank_count):
    return sum(REPEATS * (3 + choose_iteration_count(pattern, size, rank_count, False))
               * count_received_bytes(pattern, size, rank_count) for pattern, size in workloads)


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(*cells):
    print()
    print_row(cells)
    print_row(["---"] * len(cells))


def report_patterns(sandbox, libraries, jobs):
    print_heading("MPI", "ranks, pattern, bytes", "native µs", "manual µs", "rrmpi µs", "manual / rrmpi", "MB",
                  "size / payload", "replay / record")
    for mpi in libraries:
        for hosts, workloads in jobs:
            for cells in compare_timings(sandbox, mpi, hosts, workloads):
                print_row(cells)


def report_transport(sandbox, libraries):
    report_patterns(sandbox, libraries, ONE_HOST)


def report_hosts(sandbox, libraries):
    report_patterns(sandbox, libraries, TWO_HOSTS)


def report_application(sandbox, _):
    mpi, hosts = Mpi("debian-openmpi"), ["h1"] * len(os.sched_getaffinity(0))
    command = ["lmp", "-log", "none", "-in", TEST_DIRECTORY / "programs/melt.lammps"]
    runs = [(measure_job(sandbox, mpi, hosts, command), measure_job(sandbox, mpi, hosts, command, Job.get_record_argv))
            for _ in range(REPEATS)]
    native, recorded = (statistics.median(run[index].seconds for run in runs) for index in (0, 1))
    print_heading("application", "native s", "rrmpi s", "rrmpi / native", "MB", "replay / record")
    print_row([f"LAMMPS, {len(hosts)} ranks", f"{native:.1f}", f"{recorded:.1f}", f"{recorded / native:.2f}",
               f"{runs[0][1].bytes / 1e6:.0f}",
               f"{statistics.median(run[1].replay_seconds for run in runs) / recorded:.2f}"])


def get_cpu_seconds(job):
    """Returns the CPU time of the recorders and ranks of the running `job`."""
    ticks = 0
    for pid in job.sandbox.list_processes():
        process = Path(f"/proc/{pid}")
        if f"{job.directory}\0" in (process / "cmdline").read_text() + (process / "environ").read_text():
            ticks += sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13]))
    return ticks / os.sysconf("SC_CLK_TCK")


def report_idle(sandbox, libraries):
    """Runs all jobs idle for the same 60 s. The baseline size is that of a job stopped immediately."""
    def start_job(mpi, scenario):
        job = sandbox.create_job()
        job.result = sandbox.start(*get_launcher_argv(mpi, ["h1"] * 2), *job.get_record_argv(),
                                   mpi.build("termination.c"), scenario, env=mpi.environment)
        assert all("is ready" in job.result.stdout.readline() for _ in range(2))
        return job

    def stop_job(job):
        job.result.terminate()
        sandbox.wait_for_exit(job.result, status=None)
        job.verify(2)
        return get_disk_usage(job)

    print_heading("MPI", "waiting in", "% of a core", "MB a minute")
    for scenario, title in [("wait", "`MPI_Recv`"), ("poll", "a loop round `MPI_Iprobe`")]:
        base_sizes = [stop_job(start_job(mpi, scenario)) for mpi in libraries]
        jobs = [start_job(mpi, scenario) for mpi in libraries]
        before = [get_cpu_seconds(job) for job in jobs]
        time.sleep(60)
        used = [get_cpu_seconds(job) - earlier for job, earlier in zip(jobs, before)]
        for job in jobs:
            job.result.terminate()
        for mpi, job, seconds, base in zip(libraries, jobs, used, base_sizes):
            print_row([mpi.config["title"], title, f"{seconds / 2 / 60 * 100:.1f}",
                       f"{(stop_job(job) - base) / 2 / 1e6:.2f}"])
