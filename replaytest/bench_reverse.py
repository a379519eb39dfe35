"""Times moves under gdb at the end of a long run. TEST_BENCH_SCALE scales the runs' length."""
import os
import re
import shutil
import tempfile

from debugging import get_location
from harness import Mpi, Sandbox, measure_seconds

SCALE = float(os.environ.get("TEST_BENCH_SCALE", 1))
SECONDS, HEAP_MIB, TIMEOUT_SECONDS = 60 * SCALE, 256, 3600
PROGRAM = "reverse/long_run.c"
LAMMPS_STEPS_PER_SECOND = 100
LAMMPS_INPUT = """units lj
lattice fcc 0.8442
region box block 0 16 0 16 0 16
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 3.0 87287
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0 2.5
fix 1 all nve
run {steps}
"""
TARGETS = {
    "first continue / autopilot": 1.2, "reverse-next": 0.25, "reverse-next over a call": 0.25, "mpi prev": 0.25,
    "reverse-continue, nearby": 0.25, "reverse-continue, hot loop": 2, "mpi sender, visited": 1,
    "reverse-continue, watchpoint": "0.25 + 3 x the next row",
}
TIMER = """python
import time
def time_command(label, command):
    start = time.monotonic()
    gdb.execute(command)
    print(f"\\n@{label}@{time.monotonic() - start}@")
end
"""


def time_commands(job, steps):
    """Each step is a gdb command, or a label and a command to time. Returns the seconds by label."""
    script = job.sandbox.directory / "moves.gdb"
    script.write_text(TIMER + "set breakpoint pending on\n" + "".join(
        f"{step}\n" if isinstance(step, str) else f"python time_command{step!r}\n" for step in steps))
    output = job.sandbox.run_rrmpi("replay", job.directory, "--rank", 0, "--", "-batch", "-x", script,
                                   timeout=TIMEOUT_SECONDS).stdout
    return {label: float(seconds) for label, seconds in re.findall(r"^@(.*)@(.*)@$", output, re.M)}


def time_moves(job, end, steps):
    autopilot = measure_seconds(job.sandbox.run_rrmpi, "replay", job.directory, "--rank", 0, "--autopilot",
                                timeout=TIMEOUT_SECONDS)
    seconds = time_commands(job, [f"tbreak {end}", ("first continue", "continue"), *steps])
    return {"--autopilot": autopilot, "first continue / autopilot": seconds["first continue"] / autopilot, **seconds}


def time_long_run(sandbox, mpi, seconds):
    job = sandbox.record(mpi, 2, mpi.build(PROGRAM, "-O1"), seconds, HEAP_MIB, timeout=TIMEOUT_SECONDS)
    return time_moves(job, get_location(PROGRAM, "end of the run"), [
        ("reverse-next", "reverse-next"), ("reverse-next over a call", "reverse-next"),
        "mpi next", ("mpi sender, first visit", "mpi sender"), "mpi back", ("mpi sender, visited", "mpi sender"),
        "mpi back", f"tbreak {get_location(PROGRAM, 'hot loop')}", ("reverse-continue, hot loop", "reverse-continue"),
        ("mpi prev", "mpi prev"), "tbreak update_cells", ("reverse-continue, nearby", "reverse-continue"),
        "watch milestone", ("reverse-continue, watchpoint", "reverse-continue"), "delete",
        f"tbreak {get_location(PROGRAM, 'end of the run')}", ("replay since that hit", "continue")])


def time_lammps(sandbox, mpi):
    (sandbox.directory / "in.melt").write_text(LAMMPS_INPUT.format(steps=int(SECONDS * LAMMPS_STEPS_PER_SECOND)))
    job = sandbox.record(mpi, 2, "lmp", "-in", sandbox.directory / "in.melt", "-log", "none", timeout=TIMEOUT_SECONDS)
    return time_moves(job, "LAMMPS_NS::Finish::end", [
        ("mpi prev", "mpi prev"), ("reverse-next", "reverse-nexti"),
        "tbreak LAMMPS_NS::PairLJCut::compute", ("reverse-continue, nearby", "reverse-continue"),
        ("mpi sender, first visit", "mpi rank 1 now"),
        "mpi back", ("mpi sender, visited", "mpi rank 1 now")])


def main():
    with tempfile.TemporaryDirectory() as directory:
        sandbox = Sandbox(directory)
        columns = {f"{seconds:g} s run": time_long_run(sandbox, Mpi("debian-mpich"), seconds)
                   for seconds in (SECONDS / 10, SECONDS)}
        if shutil.which("lmp"):
            columns["LAMMPS"] = time_lammps(sandbox, Mpi("debian-openmpi"))
    print(f"\nSeconds under gdb, with a heap of {HEAP_MIB} MiB\n\n| action | at most | {' | '.join(columns)} |")
    print("|---" * (len(columns) + 2) + "|")
    for label in next(iter(columns.values())):
        print(f"| {label} | {TARGETS.get(label, '')} |",
              " | ".join(f"{column[label]:.2f}" if label in column else "" for column in columns.values()), "|")
