"""The command line: record, run, info, verify, doctor and the settings."""
import json
import os
import re
import signal
import stat

import pytest

from harness import BUILD, ROOT, RRMPI, Job, compile_program, get_private_mount_argv


@pytest.mark.quick
def test_record_forwards_streams_and_exit_status(sandbox):
    job = sandbox.create_job()
    result = sandbox.run(*job.get_record_argv(), "sh", "-c", 'read -r line; echo "<$line>"; echo oops >&2; exit 5',
                         input="some input\n", status=5)
    assert result.stdout == "<some input>\n" and "oops\n" in result.stderr
    assert job.replay(0) == result.stdout


@pytest.mark.quick
def test_record_forwards_fatal_signal(sandbox):
    sandbox.run(*sandbox.create_job().get_record_argv(), "sh", "-c", "kill -ABRT $$", status=-signal.SIGABRT)


@pytest.mark.quick
def test_ranks_share_directory_and_newest_is_default(sandbox, mpi):
    for rank_count in (3, 2):
        sandbox.run(*mpi.get_launch_argv(rank_count), RRMPI, "record", mpi.build("hello.c"))
    assert len(list((sandbox.directory / "recordings").glob("job-*"))) == 2
    info = json.loads(sandbox.run_rrmpi("info", "--json").stdout)
    assert info["format"] == 1 and info["mpi"].startswith("MPICH")
    assert [rank["ending"] for rank in info["ranks"]] == ["exit 0"] * 2
    assert sandbox.run_rrmpi("verify").stdout == "2 of 2 ranks replay as recorded.\n"
    assert stat.S_IMODE(os.stat(info["directory"]).st_mode) == 0o700


def test_a_recording_is_never_overwritten(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("hello.c"))
    for command in ([*mpi.get_launch_argv(2), *job.get_record_argv()], [RRMPI, "run", "-n", 2, "-o", job.directory]):
        second_run = sandbox.run(*command, mpi.build("hello.c"), status=None)
        assert second_run.returncode != 0 and "never overwrites" in second_run.stderr
    job.check_replay(2)


def test_bind_each_rr_to_separate_core(sandbox, mpi):
    rank_count = min(2, len(os.sched_getaffinity(0)))
    # Cores are allocated across all of a user's jobs, so hide the other jobs' reservations.
    job = sandbox.record(mpi, rank_count, mpi.build("inspect.c"), argv_prefix=get_private_mount_argv(
        "mkdir -p /tmp/rrmpi-0 && mount -t tmpfs -o mode=700 tmpfs /tmp/rrmpi-0"))
    cores = {value.split()[1] for _, value in job.get_inspected_values("cpus")}
    assert len(cores) == rank_count and all(core.isdigit() for core in cores)


@pytest.mark.on("debian-mpich", "intel", "debian-openmpi", "openmpi5")
def test_run_finds_matching_launcher(sandbox, mpi):
    job = sandbox.create_job()
    job.result = sandbox.run_rrmpi("run", "-n", 3, "-o", job.directory, mpi.build("hello.c"),
                                   env=mpi.environment)
    assert job.result.stdout.count("of 3 at") == 3
    job.check_replay(3)


@pytest.mark.parametrize("mpi, fabric", [
    ("mpich4-ucx", "ofi"), ("mpich5", " OFI "), ("debian-openmpi", "ucx"), ("debian-openmpi", "ofi"),
    ("openmpi5", "ucx"), ("openmpi5", "ofi")], indirect=["mpi"])
def test_select_fabric(sandbox, mpi, fabric):
    job = sandbox.record(mpi, 2, mpi.build("bench.c"), "halo", 20, 80000, options=["--fabric", fabric])
    assert job.query_json("info")["fabric"] == fabric.strip().lower()
    job.check_replay(2)


def test_missing_fabric_error_lists_available_fabrics(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build("hello.c"), env={"RRMPI_FABRIC": "ofi"}, status=None)
    assert job.result.returncode != 0
    assert "has no ofi fabric. It has: auto, ucx." in job.result.stderr


@pytest.mark.on("mpich4-ucx", "mpich4-ofi")
def test_unsafe_settings_are_overridden_in_one_line(sandbox, mpi):
    job = sandbox.record(mpi, 3, mpi.build("race.c"), env={"UCX_TLS": "rc,sm", "FI_PROVIDER": "verbs"})
    [line] = [line for line in job.result.stderr.splitlines() if "replaces" in line]
    assert "UCX_TLS=rc,sm" in line and "FI_PROVIDER=verbs" in line
    job.check_replay(3)


@pytest.mark.quick
def test_report_mistyped_settings(sandbox, mpi):
    job = sandbox.record(mpi, 2, mpi.build("hello.c"), env={"RRMPI_FABIRC": "ucx"})
    assert job.result.stderr.count("Did you mean RRMPI_FABRIC?") == 1
    result = sandbox.run_rrmpi("record", "true", env={"RRMPI_LOCAL": "rings"}, status=2)
    assert "must be one of: ring, socket" in result.stderr


@pytest.mark.parametrize("setting", [{"RRMPI_NO_SHM": "0"}, {}])
def test_disabled_shim_changes_nothing(sandbox, mpi, setting):
    names = ["UCX_TLS", "UCX_MODULES", "FI_PROVIDER", "MPIR_CVAR_NOLOCAL"]
    job = Job(sandbox, None)
    job.result = sandbox.run(*mpi.get_launch_argv(1), mpi.build("inspect.c"), *names,
                             env={**setting, "LD_PRELOAD": str(BUILD / "librrmpi.so")})
    assert [job.get_inspected_values(name) for name in names] == [[(0, "unset")]] * len(names)
    assert job.result.stderr == ""


@pytest.mark.parametrize("name", ["events", "data", "mmaps"])
def test_verify_reports_rank_with_corrupt_file(sandbox, mpi, name):
    job = sandbox.record(mpi, 2, mpi.build("hello.c"))
    path = job.directory / "rank-1" / name
    os.truncate(path, path.stat().st_size // 2)
    output = sandbox.run_rrmpi("verify", job.directory, status=1).stdout
    assert "rank 1 FAILED" in output and str(path) in output and "1 of 2 ranks" in output


def test_verify_shows_progress_on_a_terminal(sandbox):
    job = sandbox.create_job()
    sandbox.run(*job.get_record_argv(), "true")
    reader, terminal = os.openpty()
    sandbox.run_rrmpi("verify", job.directory, stderr=terminal)
    assert b"100%  1 of 1 ranks" in os.read(reader, 1 << 16)


def run_doctor_check(sandbox, check, *arguments, argv_prefix=(), **options):
    report = json.loads(sandbox.run(*argv_prefix, RRMPI, "doctor", "--json", *arguments, **options).stdout)
    [check_result] = [item for item in report["checks"] if item["check"] == check]
    return check_result


@pytest.mark.on("debian-mpich", "debian-openmpi")
def test_doctor_identifies_mpi(sandbox, mpi):
    check_result = run_doctor_check(sandbox, "mpi", mpi.build("hello.c"))
    assert check_result["status"] == "ok" and "ucx" in check_result["detail"]


@pytest.mark.quick
def test_doctor_reports_missing_rr(sandbox):
    check_result = run_doctor_check(sandbox, "rr", status=1,
                                    env={"PATH": str(BUILD), "XDG_DATA_HOME": str(sandbox.directory), "RRMPI_RR": ""})
    assert "not installed" in check_result["detail"] and "get-rr" in check_result["fix"]


def test_doctor_reports_outdated_rr(sandbox):
    old_rr = sandbox.directory / "rr"
    old_rr.write_text('#!/bin/sh\n[ "$1" = --version ] && exec echo rr version 5.6.0\n'
                      'echo Should have read 8192 bytes >&2; exit 134\n')
    old_rr.chmod(0o755)
    check_result = run_doctor_check(sandbox, "rr", env={"RRMPI_RR": str(old_rr)}, status=1)
    assert "(version 5.6.0) is too old" in check_result["detail"] and "get-rr" in check_result["fix"]


def test_doctor_reports_denied_ptrace(sandbox):
    check_result = run_doctor_check(sandbox, "ptrace", argv_prefix=[compile_program("deny_syscall.c"), "ptrace"],
                                    status=1)
    assert "SYS_PTRACE" in check_result["fix"]


def test_record_with_perf_events_denied(sandbox, mpi):
    argv_prefix = [compile_program("deny_syscall.c"), "perf"]
    check_result = run_doctor_check(sandbox, "perf", argv_prefix=argv_prefix, env={"RRMPI_RR": ""})
    assert "perf_event_paranoid=1" in check_result["fix"]
    job = sandbox.record(mpi, 2, mpi.build("race.c"), argv_prefix=argv_prefix, env={"RRMPI_RR": ""})
    assert "counterless" in job.result.stderr
    job.check_replay(2)


def test_doctor_reports_unsupported_mpi(sandbox):
    library = sandbox.directory / "libmpi.so"
    library.write_bytes(compile_program("other_vendor.c", ["-shared", "-fPIC"]).read_bytes())
    program = compile_program("deny_syscall.c", [], ["-Wl,--no-as-needed", f"-L{sandbox.directory}", "-lmpi",
                                                     f"-Wl,-rpath,{sandbox.directory}"])
    check_result = run_doctor_check(sandbox, "mpi", program, status=1)
    assert "Quince MPI 0.3" in check_result["detail"] and "Open MPI" in check_result["fix"]


def test_run_readme_commands(sandbox):
    """The last command starts gdb, which exits because stdin is empty."""
    [commands] = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    sandbox.prepare_docs_commands()
    output = sandbox.run("sh", "-c", commands).stdout
    for line in ["crash: rank 0 crashed with SIGSEGV", "4 of 4 ranks replay", "(rank 0)"]:
        assert line in output
