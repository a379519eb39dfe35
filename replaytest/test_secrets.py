"""`pack` removes the values of secret environment variables, and checks that the ranks replay."""
import ctypes
import hashlib
import struct

import pytest

from harness import Job

TOKEN = 'q7Zk"2mW9xR4tB8vN1cL6hJ3sD5fG0pY'
STREAMS = ("data", "events", "tasks", "mmaps")


def decompress_stream(contents):
    brotli, output, offset = ctypes.CDLL("libbrotlidec.so.1"), b"", 0
    while offset < len(contents):
        compressed_size, plain_size = struct.unpack_from("II", contents, offset)
        block, size = ctypes.create_string_buffer(plain_size), ctypes.c_size_t(plain_size)
        assert brotli.BrotliDecoderDecompress(ctypes.c_size_t(compressed_size), contents[offset + 8:],
                                              ctypes.byref(size), block) == 1
        output, offset = output + block.raw, offset + 8 + compressed_size
    return output


def read_files(directory):
    return {path.relative_to(directory): decompress_stream(path.read_bytes()) if path.name in STREAMS
            else path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def find_files_with(files, *texts):
    return {path.name for path, contents in files.items() if any(text.encode() in contents for text in texts)}


def hash_files(directory):
    return {path: hashlib.sha1(path.read_bytes()).digest() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def use_private_cache(sandbox):
    sandbox.environment["XDG_CACHE_HOME"] = str(sandbox.directory / "cache")


def test_remove_secrets(sandbox, mpi):
    secrets = {"API_TOKEN": TOKEN, "db_password": "w0rd!", "SOME_KEY": "1", "KEY_FILE": "/usr/lib",
               "MODE_KEY": "default", "DATABASE_URL": "sql://me:Tr0ub4dor@host/db"}
    job = sandbox.record(mpi, 2, mpi.build("secrets.c"), "API_TOKEN", f"--token={TOKEN}",
                         env={**secrets, "PLAIN": "not-sensitive-42"})
    (job.directory / "output.txt").write_text(job.result.stdout)
    fragments = [TOKEN[5:21], TOKEN[-12:], "w0rd!", "SOME_KEY=1", "Tr0ub4dor"]
    assert {"data", "job.json", "rank-0.json", "output.txt"} < find_files_with(read_files(job.directory), *fragments)
    original_hashes = hash_files(job.directory)

    result = sandbox.run_rrmpi("pack", job.directory, "-o", "archive")
    assert all(name in result.stdout for name in secrets) and "PLAIN" not in result.stdout
    assert hash_files(job.directory) == original_hashes
    sandbox.run("tar", "xf", "archive")
    packed = Job(sandbox, sandbox.directory / "recording")
    files = read_files(packed.directory)
    assert find_files_with(files, *fragments) == set()
    assert find_files_with(files, "PLAIN=not-sensitive-42") == {"data"}
    packed.verify(2)
    assert packed.replay(1) == f"rank 1 has {'X' * len(TOKEN)}\n"
    assert packed.read_log() == job.read_log()


def test_refuse_needed_secret(sandbox, mpi):
    job = sandbox.record(mpi, 1, mpi.build("secrets.c"), "API_TOKEN",
                         env={"API_TOKEN": TOKEN, "BRANCH_KEY": "a1b2c3d4"})
    message = sandbox.run_rrmpi("pack", job.directory, "-o", "archive", status=1).stderr
    assert "rank 0 needs the value of BRANCH_KEY:" in message and not list(sandbox.directory.glob("archive*"))
    sandbox.run_rrmpi("pack", job.directory, "-o", "archive", "--keep-secrets")
    assert Job(sandbox, sandbox.directory / "archive").replay(0) == job.result.stdout


def test_omit_streams_that_cannot_be_searched(sandbox):
    job = sandbox.create_job()
    sandbox.run(*job.get_record_argv(), "true", env={"API_TOKEN": TOKEN})
    (job.directory / "rank-0/events").unlink()
    assert "cannot be searched" in sandbox.run_rrmpi("pack", job.directory, "-o", "archive", status=1).stderr
    assert "rank-0/data" not in sandbox.run("tar", "tf", "archive").stdout
