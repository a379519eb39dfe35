"""A recording replays without its program and as an archive. Unsafe archives are rejected."""
import io
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, ROOT, RRMPI, Job, compile_program, get_private_mount_argv, wait_until


@pytest.fixture
def work_directory(sandbox):
    """A directory on the sandbox's file system that rr does not treat as temporary."""
    sandbox.environment["XDG_CACHE_HOME"] = str(sandbox.directory / "cache")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
        yield Path(directory)


@pytest.fixture
def other_file_system():
    """A directory on another file system: rr cannot create hard links from it, so it refers to files by their paths."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        yield Path(directory)


def build_example(sandbox, directory, example):
    shutil.copy2(ROOT / "examples" / example, directory / "app.c")
    sandbox.run("mpicc.mpich", "-g", "-o", "app", "app.c", cwd=directory)
    return directory / "app"


def get_hidden_mpi_argv(*directories):
    """Returns an argv prefix under which Debian's MPICH and UCX, and `directories`, are empty."""
    libraries = [path for pattern in ("libmpich*", "libuc[mpst].so*")
                 for path in Path("/usr/lib/x86_64-linux-gnu").glob(pattern) if path.is_file()]
    assert libraries
    return get_private_mount_argv(" && ".join([
        *(f"mount --bind /dev/null {path}" for path in libraries),
        *(f"mount -t tmpfs none {directory}" for directory in directories)]))


def test_archive_is_self_contained(sandbox, mpi, work_directory, other_file_system):
    directory, archive = other_file_system / "job", sandbox.directory / "cr ash é.tar.zst"
    sandbox.run_rrmpi("run", "-n", 3, "-o", directory, build_example(sandbox, work_directory, "crash.c"), status=None)
    sandbox.run_rrmpi("pack", directory, "-o", archive)

    def run_isolated(*arguments):
        return sandbox.run(*get_hidden_mpi_argv(work_directory, other_file_system), RRMPI, *arguments,
                           status=None).stdout

    assert "3 of 3 ranks replay" in run_isolated("verify", archive)
    assert "SIGSEGV" in run_isolated("info", archive)
    assert "histogram[bins[i]]++" in run_isolated("replay", archive, "--rank", 0, "--", "-batch",
                                                  "-ex", "continue")
    report = json.loads(run_isolated("explain", archive, "--json"))
    assert (report["verdict"], report["culprits"]) == ("crash", [0])
    calls = [json.loads(line) for line in run_isolated("log", archive, "--json").splitlines()]
    assert {Path(call["file"]).name for call in calls} == {"app.c"}
    assert "tally at app.c:20" in run_isolated("explain", archive)

    listing = sandbox.run("tar", "tvf", archive)
    stored = [line for line in listing.stdout.splitlines() if "libmpich" in line]
    assert sorted(line[0] for line in stored) == ["-", "h", "h"] and not listing.stderr
    sandbox.run("tar", "xf", archive)
    assert "3 of 3 ranks replay" in run_isolated("verify", "recording")


def test_pack_selected_ranks_without_modified_source(sandbox, mpi, work_directory):
    job = sandbox.record(mpi, 3, build_example(sandbox, work_directory, "hello.c"))
    os.utime(work_directory / "app.c", (0, job.query_json("info")["created"] + 5))
    packed = sandbox.run_rrmpi("pack", job.directory, "--ranks", " 2, 0", "-o", "some")
    assert "app.c is left out" in packed.stderr
    names = sandbox.run("tar", "tf", "some").stdout
    assert "rank-1" not in names and "app.c" not in names
    partial_job = Job(sandbox, sandbox.directory / "some")
    partial_job.verify(2)
    assert partial_job.replay(2) == job.replay(2)
    assert "only ranks 0,2" in sandbox.run_rrmpi("replay", "some", "--rank", 1, status=1).stderr
    assert "never overwrites" in sandbox.run_rrmpi("pack", job.directory, "-o", "some", status=1).stderr
    assert "no rank 3" in sandbox.run_rrmpi("pack", job.directory, "--ranks=3", "-o", "x", status=1).stderr
    assert not list(sandbox.directory.glob("x*"))

    original = (sandbox.directory / "some").read_bytes()
    middle = len(original) // 2
    for name, corrupted in (("short", original[:middle]),
                            ("flipped", original[:middle] + bytes(8) + original[middle + 8:])):
        (sandbox.directory / name).write_bytes(corrupted)
        assert f"{name} is damaged" in sandbox.run_rrmpi("info", name, status=1).stderr


@pytest.mark.parametrize("linked", [True, False], ids=["same file system", "other file system"])
def test_replay_after_rebuild_or_upgrade(sandbox, mpi, work_directory, other_file_system, linked):
    for file in [RRMPI, *BUILD.glob("*.so")]:
        shutil.copy(file, work_directory)
    program = build_example(sandbox, work_directory, "hello.c")
    job = Job(sandbox, (work_directory if linked else other_file_system) / "job")
    job.result = sandbox.run(work_directory / "rrmpi", "run", "-n", 2, "-o", job.directory, program)
    for file in [program, *work_directory.glob("*.so")]:
        shutil.copyfile("/bin/true", file)  # in place, as cp does
    job.check_replay(2)


def test_replay_after_rebuild_during_recording(sandbox, mpi, work_directory, other_file_system):
    job = Job(sandbox, other_file_system / "job")
    process = sandbox.start(RRMPI, "run", "-n", 2, "-o", job.directory,
                            build_example(sandbox, work_directory, "deadlock.c"))
    wait_until(lambda: sum('"pid"' in path.read_text()
                           for path in job.directory.glob("rank-?.json")) == 2, "both ranks run")
    build_example(sandbox, work_directory, "hello.c")
    process.terminate()
    sandbox.wait_for_exit(process, status=None)
    job.verify(2)


def test_replay_after_overwriting_program_and_library_in_lib(sandbox, mpi, work_directory):
    (work_directory / "lib").mkdir()
    program = build_example(sandbox, work_directory / "lib", "hello.c")
    job = Job(sandbox, work_directory / "job")
    library = shutil.copy(compile_program("preload.c", ["-D_GNU_SOURCE", "-shared", "-fPIC"]),
                          work_directory / "lib/libuser.so")
    job.result = sandbox.run(*job.get_record_argv(), program, env={"LD_PRELOAD": str(library)})
    assert list(job.directory.glob("rank-0/*libuser.so"))
    for file in program, library:
        shutil.copyfile("/bin/true", file)
    job.check_replay(1)


def test_debug_libraries_with_equal_names(sandbox):
    for name in "ab":
        (sandbox.directory / name).mkdir()
        shutil.copy(compile_program("plugins.c", ["-shared", "-fPIC", f"-DPLUGIN=run_{name}"]),
                    sandbox.directory / name / "libplugin.so")
    job = sandbox.create_job()
    sandbox.run(*job.get_record_argv(), compile_program("plugins.c"))
    for name in "ab":
        shutil.copyfile("/bin/true", sandbox.directory / name / "libplugin.so")
    output = job.run_gdb(0, "set breakpoint pending on", "break run_a", "break run_b", "continue", "continue")
    assert "run_a (value=10)" in output and "run_b (value=20)" in output


def test_report_modified_library(sandbox, mpi, work_directory):
    """A library that a package manager has installed is only hard-linked."""
    (work_directory / "conda-meta").mkdir()
    (work_directory / "lib").mkdir()
    library = shutil.copy("/usr/lib/x86_64-linux-gnu/libanl.so.1", work_directory / "lib")
    job = Job(sandbox, work_directory / "job")
    sandbox.run_rrmpi("run", "-n", 1, "-o", job.directory, mpi.build("hello.c"),
                      env={"LD_PRELOAD": library})
    shutil.copyfile("/bin/true", library)
    assert "libanl.so.1 has changed" in sandbox.run_rrmpi("verify", job.directory, status=1).stdout
    assert "libanl.so.1 has changed" in sandbox.run_rrmpi("pack", job.directory, "-o", "a", status=1).stderr


def create_tar_entry(name, kind=tarfile.REGTYPE, link="", size=0):
    entry = tarfile.TarInfo(name)
    entry.type, entry.linkname, entry.size = kind, link, size
    return entry


@pytest.mark.parametrize("entries, reason", [
    (lambda sandbox: [create_tar_entry("a/../../../../../escaped")], "outside its directory"),
    (lambda sandbox: [create_tar_entry(f"{sandbox}/escaped")], "outside its directory"),
    (lambda sandbox: [create_tar_entry("a", tarfile.SYMTYPE, str(sandbox)), create_tar_entry("a/escaped")],
     "symbolic link"),
    (lambda sandbox: [create_tar_entry("a", tarfile.LNKTYPE, f"{sandbox}/bad")], "outside its directory"),
    (lambda sandbox: [create_tar_entry("a", tarfile.FIFOTYPE)], "special file"),
    (lambda sandbox: [create_tar_entry("a", size=65 << 30)], "more than 64 GiB"),
], ids=["parent", "absolute", "symlink", "hardlink", "fifo", "size"])
def test_reject_unsafe_archive(sandbox, work_directory, entries, reason):
    tar_buffer = io.BytesIO()
    with tarfile.open(fileobj=tar_buffer, mode="w") as tar:
        for entry in entries(sandbox.directory):
            tar.addfile(entry)
    subprocess.run(["zstd", "-qo", sandbox.directory / "bad"], input=tar_buffer.getvalue(), check=True)
    assert reason in sandbox.run_rrmpi("info", "bad", status=1).stderr
    assert [path.name for path in sandbox.directory.rglob("*") if not path.is_dir()] == ["bad"]
