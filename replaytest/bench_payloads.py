"""Times long jobs, and other costs of recording that grow with a job. Runs under hosts.sh."""
import math
import os
import re
import statistics
import time
from pathlib import Path

from bench_transport import REPEATS, get_disk_usage, get_launcher_argv, measure_job, print_heading, print_row
from harness import TEST_DIRECTORY, Job, Mpi, measure_seconds

# A shortened run also has a smaller budget, so that the same fraction of it is past the budget.
SCALE = float(os.environ.get("TEST_BENCH_SCALE", 1))
BUDGET = {} if SCALE >= 1 else {"_RRMPI_PAYLOAD_BUDGET": str(int(SCALE * 2**28))}
ENVIRONMENT = {**BUDGET, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
HOSTS = ["h1"] * 2
TIMEOUT_SECONDS = 3600 * max(SCALE, 1)
PROGRAMS = TEST_DIRECTORY / "programs"


def start_job(sandbox, command, job=None, hosts=HOSTS, mpi=None):
    mpi = mpi or Mpi("debian-openmpi")
    return sandbox.start(*get_launcher_argv(mpi, hosts), *(job.get_record_argv() if job else []), *command,
                         env={**mpi.environment, **ENVIRONMENT})


def run_job(sandbox, *arguments, **options):
    """Returns the job's seconds and its output."""
    start = time.monotonic()
    output = sandbox.wait_for_exit(start_job(sandbox, *arguments, **options), timeout=TIMEOUT_SECONDS).stdout
    return time.monotonic() - start, output


def measure_command(job, command, *options):
    return measure_seconds(job.sandbox.run_rrmpi, command, job.directory, *options, timeout=TIMEOUT_SECONDS)


def build_lammps_command(sandbox, step_count):
    """The liquid has 16,384 atoms."""
    script = (PROGRAMS / "melt.lammps").read_text().replace("0 20 0 20 0 20", "0 16 0 16 0 16")
    (sandbox.directory / "melt.in").write_text(re.sub(r"^run \d+", f"run {step_count}", script, flags=re.M))
    return ["lmp", "-log", "none", "-in", "melt.in"]


def build_espresso_command(sandbox, step_count):
    script = (PROGRAMS / "silicon.espresso").read_text()
    (sandbox.directory / "silicon.in").write_text(re.sub(r"nstep = \d+", f"nstep = {step_count}", script))
    return ["pw.x", "-in", "silicon.in"]


def build_h5py_command(_, step_count):
    return ["/usr/bin/python3", PROGRAMS / "diffusion.py", step_count]


def choose_step_count(sandbox, build_command, trial_count, seconds):
    """Returns the steps that take a little over `seconds` natively, at full scale."""
    if SCALE < 1:
        trial_count = math.ceil(trial_count * SCALE)
    first, second = (run_job(sandbox, build_command(sandbox, count))[0] for count in (trial_count, 4 * trial_count))
    return math.ceil(1.08 * SCALE * seconds * 3 * trial_count / max(second - first, second / 4))


def format_replay_ratios(job, record_seconds):
    """Restoring takes no time, and has no ratio, if the job has stayed within its budget."""
    verify_ratio = f"{measure_command(job, 'verify') / record_seconds:.2f}"
    if not job.query_json("info")["ranks"][0]["omitted_bytes"]:
        return [verify_ratio, ""]
    return [verify_ratio, f"{measure_command(job, 'restore', '--ranks', 0) / record_seconds:.2f}"]


def report_lammps(sandbox, _):
    def run_lammps(count, job=None):
        seconds, output = run_job(sandbox, build_lammps_command(sandbox, count), job)
        return float(re.search(r"Loop time of (\S+)", output)[1]), seconds

    short_count = math.ceil(1300 * SCALE)  # just past the budget
    step_count = max(choose_step_count(sandbox, build_lammps_command, 100, 25), 2 * short_count)
    short_job, jobs = sandbox.create_job(), [sandbox.create_job() for _ in range(2)]
    run_lammps(short_count, short_job)
    runs = [(run_lammps(step_count)[0], *run_lammps(step_count, job)) for job in jobs]
    native, recorded, record_seconds = map(statistics.mean, zip(*runs))
    growth = (get_disk_usage(jobs[0]) - get_disk_usage(short_job)) / (step_count - short_count) / len(HOSTS)
    print_heading("application", "native loop s", "rrmpi loop s", "rrmpi / native", "kB per step and rank",
                  "verify / record", "restore / record")
    print_row([f"LAMMPS, {step_count} steps", f"{native:.1f}", f"{recorded:.1f}", f"{recorded / native:.3f}",
               f"{growth / 1e3:.2f}", *format_replay_ratios(jobs[0], record_seconds)])
    for job in short_job, *jobs:
        job.remove()


def report_whole_run(sandbox, title, build_command, result_pattern):
    step_count = choose_step_count(sandbox, build_command, 1, 60)
    job = sandbox.create_job()
    native, native_output = run_job(sandbox, build_command(sandbox, step_count))
    recorded, output = run_job(sandbox, build_command(sandbox, step_count), job)
    assert re.findall(result_pattern, output) == re.findall(result_pattern, native_output) != []
    print_heading("application", "native s", "rrmpi s", "rrmpi / native", "MB", "verify / record", "restore / record")
    print_row([f"{title}, {step_count} steps", f"{native:.1f}", f"{recorded:.1f}", f"{recorded / native:.3f}",
               f"{get_disk_usage(job) / 1e6:.0f}", *format_replay_ratios(job, recorded)])
    job.remove()


def report_espresso(sandbox, _):
    report_whole_run(sandbox, "Quantum ESPRESSO", build_espresso_command, r"! +total energy += +(\S+\.\d{4})")


def report_h5py(sandbox, _):
    report_whole_run(sandbox, "h5py, 4 MiB written and read by a rank in each step", build_h5py_command, r"sum \S+")


def report_round_trips(sandbox, libraries):
    """The first of the job's series uses up the budget, and is not counted."""
    print_heading("MPI", "native µs for 1 MiB and back", "rrmpi µs past the budget", "rrmpi / native",
                  "verify / record")
    for mpi in [mpi for mpi in libraries if mpi.name == "mpich4-ofi"] or libraries:
        command = [mpi.build("bench_series.c", "-O2"), *["pingpong", max(int(1000 * SCALE), 8), 2**20] * 2 * REPEATS]
        native = measure_job(sandbox, mpi, HOSTS, command).microseconds[-1]
        recorded = measure_job(sandbox, mpi, HOSTS, command, Job.get_record_argv, BUDGET)
        print_row([mpi.config["title"], f"{native:.0f}", f"{recorded.microseconds[-1]:.0f}",
                   f"{recorded.microseconds[-1] / native:.1f}", f"{recorded.replay_seconds / recorded.seconds:.2f}"])


def measure_recording(sandbox, command, **options):
    """Returns the seconds to record, after verifying the recording."""
    job = sandbox.create_job()
    seconds = run_job(sandbox, command, job, **options)[0]
    measure_command(job, "verify")
    job.remove()
    return seconds


def report_start_up(sandbox, _):
    """bench.c makes three all-to-alls before it starts its timer, and one after."""
    command = [Mpi("debian-openmpi").build("bench.c", "-O2"), "alltoall", 1, 8]
    counts = [max(int(8 * min(SCALE, 1)), 1) * factor for factor in (1, 4)]
    few, many = (measure_recording(sandbox, command, hosts=["h1"] * count) for count in counts)
    print_heading(*(f"s to record {count} ranks" for count in counts), "ratio")
    print_row([f"{few:.1f}", f"{many:.1f}", f"{many / few:.1f}"])


def report_volume(sandbox, _):
    line_count, frame_count = int(50000 * SCALE), math.ceil(30 * SCALE)
    mpich = Mpi("debian-mpich")
    print_heading("each rank", "native s", "rrmpi s", "rrmpi / native")
    for title, mpi, command in [
            (f"prints {line_count} lines", mpich, [mpich.build("volume.c"), "print", line_count]),
            (f"h5py: writes and reads {4 * frame_count} MiB", None, [*build_h5py_command(sandbox, frame_count), 0])]:
        runs = [(run_job(sandbox, command, mpi=mpi)[0], measure_recording(sandbox, command, mpi=mpi))
                for _ in range(REPEATS)]
        native, recorded = map(statistics.median, zip(*runs))
        print_row([title, f"{native:.2f}", f"{recorded:.2f}", f"{recorded / native:.1f}"])


def read_peak_memory(pid):
    """Returns the name of the process's executable, and its peak resident size in kB."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        return Path(f"/proc/{pid}/exe").readlink().name, int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    except (OSError, TypeError):  # it has exited
        return "", 0


def report_memory(sandbox, _):
    """Even the short run exceeds the budget, and fills a segment of the journal."""
    mpi = Mpi("debian-mpich")
    print_heading("round trips of 4 KiB", "supervisor's peak MB", "rr's", "rank's, with the shim")
    for round_trip_count in int(100000 * SCALE), int(1000000 * SCALE):
        job, peaks = sandbox.create_job(), {}
        launcher = start_job(sandbox, [mpi.build("bench.c", "-O2"), "pingpong", round_trip_count, 4096], job, mpi=mpi)
        while launcher.poll() is None:
            for name, kilobytes in map(read_peak_memory, sandbox.list_processes()):
                peaks[name] = max(peaks.get(name, 0), kilobytes)
            time.sleep(0.05)
        sandbox.wait_for_exit(launcher)
        print_row([str(round_trip_count), *(f"{peaks[name] / 1e3:.1f}" for name in ("rrmpi", "rr", "bench"))])
        job.remove()


def report_killed_run(sandbox, _):
    """Records LAMMPS for 30 minutes, sends SIGKILL to all its processes, and debugs its last step."""
    job = sandbox.create_job()
    launcher = start_job(sandbox, build_lammps_command(sandbox, 10**9), job)
    time.sleep(1800 * SCALE)
    sandbox.kill_processes()
    sandbox.wait_for_exit(launcher, status=None)
    sandbox.assert_no_processes()
    killed_size = get_disk_usage(job)
    last_call = job.read_log("--rank", 0, "--last", 1)[0]["call"]
    start = time.monotonic()
    result = sandbox.run_rrmpi("replay", job.directory, "--rank", 0, "--", "-batch", "-ex", "continue", "-ex",
                               "print *(int *)&rrmpi_call", "-ex", "backtrace", timeout=2 * TIMEOUT_SECONDS)
    seconds = time.monotonic() - start
    assert "LAMMPS_NS::Verlet::run" in result.stdout, result
    print_heading("LAMMPS killed after s", "recording MB", "last call in the journal", "last call in gdb",
                  "s to get there", "MB after that")
    print_row([f"{1800 * SCALE:.0f}", f"{killed_size / 1e6:.0f}", str(last_call),
               re.search(r"^\$1 = (\d+)", result.stdout, re.M)[1], f"{seconds:.0f}",
               f"{get_disk_usage(job) / 1e6:.0f}"])
    job.remove()


ROWS = {"round-trips": report_round_trips, "start-up": report_start_up, "volume": report_volume,
        "memory": report_memory, "lammps": report_lammps, "espresso": report_espresso, "h5py": report_h5py}
# Only `--only` selects these.
SINGLE_PARTS = {f"payloads-{name}": report for name, report in {**ROWS, "killed": report_killed_run}.items()}


def report_payloads(sandbox, libraries):
    for report in ROWS.values():
        report(sandbox, libraries)
