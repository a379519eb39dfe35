"""Launchers, MPMD, no launcher, rank selection, spawning, and other tools in the process."""
import os
import re
from pathlib import Path

import pytest

from harness import MATRIX, RRMPI, TEST_DIRECTORY, compile_program, sample_cases

LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")


@pytest.mark.on("debian-mpich", "intel", "openmpi5")
def test_record_mpmd_with_shell_script(sandbox, mpi):
    job = sandbox.create_job()
    script = sandbox.directory / "start.sh"
    script.write_text(f"#!/bin/sh\necho starting\n{mpi.build('hello.c', '-O2')}\necho finished\n")
    script.chmod(0o755)
    job.result = sandbox.run(*mpi.get_launch_argv(1), *job.get_record_argv(), mpi.build("hello.c"), ":",
                             "-n", 2, *job.get_record_argv(), script, env=mpi.environment)
    assert job.result.stdout.count("of 3 at") == 3
    job.check_replay(3)
    assert "Breakpoint 1, main" in job.run_gdb(2, "break main", "continue")


@pytest.mark.on(*sample_cases(MATRIX["mpi"], 4))
def test_record_singleton_with_sampler_and_tracer(sandbox, mpi):
    """Open MPI forks its daemon here, which must not become a rank."""
    tools = [compile_program("sampler.c", ["-shared", "-fPIC"]),
             mpi.build("tracer.c", "-shared", "-fPIC")]
    job = sandbox.create_job()
    job.result = sandbox.run(*job.get_record_argv(), "env", f"LD_PRELOAD_TOOLS={tools[0]}:{tools[1]}", "sh", "-c",
                             'LD_PRELOAD=$LD_PRELOAD:$LD_PRELOAD_TOOLS exec "$0"', mpi.build("hello.c"),
                             env=mpi.environment)
    assert "tracer: 1 MPI_Init, 1 MPI_Allreduce" in job.result.stdout
    assert re.search(r"sampler: \d+ samples", job.result.stderr)
    job.check_replay(1)
    assert "MPI_Allreduce" in sandbox.run_rrmpi("log", job.directory).stdout


@pytest.mark.on("debian-mpich", "debian-openmpi")
def test_record_with_tracer_preloaded_before_shim(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("hello.c"),
                         env={"LD_PRELOAD": str(mpi.build("tracer.c", "-shared", "-fPIC"))})
    assert job.result.stdout.count("tracer: 1 MPI_Init, 1 MPI_Allreduce") == 2
    job.check_replay(2)
    assert sandbox.run_rrmpi("log", job.directory).stdout.count("MPI_Allreduce") == 2


@pytest.mark.on("debian-openmpi")
def test_record_singleton_with_gperftools(sandbox, mpi):
    job = sandbox.create_job()
    job.result = sandbox.run(
        *job.get_record_argv(), "sh", "-c",
        f'CPUPROFILE=profile LD_PRELOAD=$LD_PRELOAD:{LIBRARIES}/libprofiler.so.0 exec "$@"', "-",
        mpi.build("bench.c"), "halo", 2000, 8)
    assert re.search(r"PROFILE: interrupts/evictions/bytes = [1-9]", job.result.stderr)
    job.check_replay(1)


def test_defer_profiler_signals_during_dlclose(sandbox):
    job = sandbox.create_job()
    job.result = sandbox.run(*job.get_record_argv(), compile_program("dlclose_loop.c"))
    job.check_replay(1)


@pytest.mark.on("debian-mpich", "openmpi5")
def test_handle_calls_before_shim_constructor(sandbox, mpi):
    early_library = mpi.build("early_threads.c", "-shared", "-fPIC")
    job = sandbox.record(mpi, 2, mpi.build("hello.c", libraries=["-Wl,--no-as-needed", early_library]))
    assert job.result.stdout.count("4 early threads succeeded") == 2
    job.check_replay(2)


@pytest.mark.on("debian-mpich", "intel", "openmpi5")
def test_record_only_selected_ranks(sandbox, mpi):
    job = sandbox.record(mpi, 4, mpi.build("inspect.c"), options=["--ranks", "0,2-3"])
    assert job.get_inspected_values("traced") == [(0, "1"), (1, "0"), (2, "1"), (3, "1")]
    job.verify(3)
    assert job.replay(2).splitlines() == [line for line in job.result.stdout.splitlines()
                                          if line.startswith("2 ")]
    assert "was not recorded" in sandbox.run_rrmpi("replay", job.directory, "--rank", 1, status=1).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="Slurm's daemons change user and groups")
@pytest.mark.parametrize("mpi, protocol", [("mpich4-ucx", "pmi2"), ("intel", "pmi2"),
                                           ("debian-openmpi", "pmix")], indirect=["mpi"])
def test_record_under_slurm(sandbox, mpi, protocol):
    job = sandbox.create_job()
    job.result = sandbox.run(TEST_DIRECTORY / "hosts.sh", 2, TEST_DIRECTORY / "slurm.sh", 2, "srun",
                             f"--mpi={protocol}",
                             "-N", 2, "-n", 3, RRMPI, "record", "-o", job.directory, mpi.build("hello.c"),
                             env=mpi.environment)
    assert job.result.stdout.count("of 3 at") == 3
    assert [rank["host"] for rank in job.query_json("info")["ranks"]] == ["h1", "h1", "h2"]
    job.check_replay(3)
