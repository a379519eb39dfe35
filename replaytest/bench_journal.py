"""Measures the journal's overhead per call, and how `explain` and `log` scale with the call count."""
import os
import subprocess
import tempfile
import time

from harness import BUILD, RRMPI, Mpi, Sandbox
from test_explain import record_until_idle

RANK_COUNT = 16


def measure_command(sandbox, *arguments, **options):
    """Returns the elapsed seconds and the peak resident megabytes of one rrmpi command."""
    start = time.monotonic()
    process = sandbox.start(RRMPI, *arguments, stderr=None, **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6


def measure_analysis(sandbox, mpi, program, call_count):
    job = record_until_idle(sandbox, mpi, RANK_COUNT, program, call_count)
    report = job.query_json("explain")
    assert (report["verdict"], len(report["culprits"])) == ("deadlock", RANK_COUNT), report["summary"]
    assert report["cycle"][0]["call"] >= call_count / RANK_COUNT
    explain = measure_command(sandbox, "explain", job.directory, stdout=subprocess.DEVNULL)
    log = measure_command(sandbox, "log", job.directory, stdout=subprocess.DEVNULL)
    print(f"{call_count:>10,} calls over {RANK_COUNT} ranks: "
          f"explain {explain[0]:.2f} s, {explain[1]:.0f} MB; "
          f"log {log[0]:.1f} s, {log[1]:.0f} MB", flush=True)


def main():
    mpi = Mpi("debian-openmpi")
    program = mpi.build("journal/load.c", "-O2", "-w")
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        sandbox = Sandbox(directory)
        try:
            for depth in 0, 100:
                output = sandbox.record(mpi, 1, program, "cost", depth).result.stdout
                direct_ns, journaled_ns = map(float, output.split())
                print(f"a call under rr at stack depth {depth}: {direct_ns:.0f} ns bare, {journaled_ns:.0f} ns "
                      f"through the interposer: {journaled_ns - direct_ns:.0f} ns more", flush=True)
            for call_count in 10**6, 10**7:
                measure_analysis(sandbox, mpi, program, call_count)
        finally:
            sandbox.kill_processes()


if __name__ == "__main__":
    main()
