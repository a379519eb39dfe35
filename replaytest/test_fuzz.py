"""Runs each parser under libFuzzer, ASan and UBSan, with real files as the seed corpus."""
import re
import struct
import subprocess

import pytest

from harness import BUILD, ROOT, TEST_DIRECTORY, choose_by_mode

RUNS = {"journal": 2000, "metadata": 2000, "trace": 1000, "pmi_reply": 100000, "rank_list": 100000}


def build_fuzzers(sandbox):
    directory = BUILD / "fuzz"
    if not (directory / "build.ninja").exists():
        # An empty list is NULL, and adding 0 to that counts as a pointer overflow.
        sandbox.run("meson", "setup", directory, ROOT, "-Db_sanitize=address,undefined",
                    "-Db_lundef=false", "--optimization=0", "-Dc_args=-fsanitize=fuzzer-no-link "
                    "-fno-sanitize-recover=all -fno-sanitize=pointer-overflow", env={"CC": "clang"})
    sandbox.run("ninja", "-C", directory, *(f"replaytest/fuzz/fuzz_{name}" for name in RUNS), timeout=400)
    return directory / "replaytest/fuzz"


def decompress_first_block(path):
    """Returns the decompressed first block of the rr trace file at `path`."""
    contents = path.read_bytes()
    block = contents[8:8 + struct.unpack_from("<I", contents)[0]]
    block = block.partition(b"rrmpiblk")[0]  # the command rejects the checksum that follows the data
    return subprocess.run(["brotli", "-d"], input=block, capture_output=True, check=True).stdout


def read_committed_bytes(journal):
    contents = journal.read_bytes()
    return contents[:8 * (struct.unpack_from("<Q", contents, 16)[0] >> 28)]


def read_without_checksum(path):
    return re.sub(rb',\s*"check": "\w+"', b"", path.read_bytes())


def create_seeds(sandbox):
    job = sandbox.create_job()
    sandbox.run(*job.get_record_argv(), "true")
    trace, fixtures = job.directory / "rank-0", sorted(TEST_DIRECTORY.glob("fixtures/*/*/"))
    blocks = [decompress_first_block(trace / name)[:4000] for name in ("events", "mmaps", "tasks")]
    return {
        "journal": [b"".join(map(read_committed_bytes, sorted(fixture.glob("*/rrmpi-journal"))))
                    for fixture in fixtures],
        "metadata": [read_without_checksum(job.directory / "job.json") + b"\0"
                     + read_without_checksum(job.directory / "rank-0.json")],
        "trace": [(trace / "version").read_bytes() + b"||" + messages + padding
                  for messages in [*blocks, (trace / "tasks").read_bytes()]
                  for padding in (b"", b" ")],
        "pmi_reply": [b"\x1fcmd=get_result rc=0 msg=success value=(vector,(0,1,4))\n",
                      b"\x1f62    cmd=info-getjobattr-response;found=TRUE;value=(vector,(0,2,2));"],
        "rank_list": [b"0,5-7", b" 1 - 2147483647 "],
    }


@pytest.mark.timeout(1800)
def test_fuzz_parsers(sandbox):
    programs = build_fuzzers(sandbox)
    for name, inputs in create_seeds(sandbox).items():
        corpus, directory = sandbox.directory / f"{name}-corpus", sandbox.directory / name
        corpus.mkdir()
        directory.mkdir()
        assert inputs
        for index, contents in enumerate(inputs):
            (corpus / str(index)).write_bytes(contents)
        # The parsers do not free all their memory, so a long search is split across several processes.
        for seed in range(1, 1 + choose_by_mode(1, 10)):
            sandbox.run(programs / f"fuzz_{name}", corpus, f"-seed={seed}", f"-runs={RUNS[name]}",
                        "-timeout=20", f"-artifact_prefix={programs}/", cwd=directory, timeout=300,
                        env={"ASAN_OPTIONS": "detect_leaks=0"})
