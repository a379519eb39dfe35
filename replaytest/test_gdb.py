"""rrmpi replay under gdb: forward debugging, the mpi commands, and the server."""
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess

import pytest

from debugging import SPECIAL_NAMES, get_line_pattern, record_special_names, run_gdb_steps
from harness import FULL, MATRIX, ROOT, RRMPI, TEST_DIRECTORY, Job, Sandbox, choose_by_mode

ORIGIN_MPIS = list(MATRIX["mpi"]) if FULL else ["debian-mpich", "intel", "debian-openmpi"]


@pytest.fixture(scope="module")
def record_once(tmp_path_factory):
    """Records a program once for all the tests that only read its recording."""
    sandbox = Sandbox(tmp_path_factory.mktemp("gdb"))
    jobs = {}

    def record_program(mpi, name, rank_count, *flags):
        key = (mpi.name, name, rank_count, flags)
        if key not in jobs:
            jobs[key] = sandbox.record(mpi, rank_count, mpi.build(name, *flags), status=None)
        return jobs[key]

    yield record_program
    sandbox.kill_processes()
    shutil.rmtree(sandbox.directory, ignore_errors=True)


def test_debug_forward(record_once, mpi):
    job = record_once(mpi, "gdb/forward.c", 2)
    run_gdb_steps(
        job, 1,
        "tbreak compute_square",
        ("continue", r"compute_square \(number=1\)"),
        ("backtrace", "#1", get_line_pattern("gdb/forward.c", "total += compute_square")),
        ("print compute_square(7)", "= 49"),
        ("print $_siginfo.si_signo", "= 5"),
        ("print $_siginfo.si_signo", "= 5"),
        ("finish", "Value returned is", "= 1"),
        ("next", r"fill_block\(\(char\)round\)"),
        ("step", r"fill_block \(value=1"),
        ("watch total", "Hardware watchpoint"),
        ("continue", "Old value = 1", "New value = 5"),
        ("run", "Old value = 0", "New value = 1"),
        "delete",
        "break compute_square if number == 3",
        ("continue", r"compute_square \(number=3\)"),
        ("continue", "rank 1 has 14 and 3", r"ends here \(exit 3\)"),
        ("continue", "exited with code 03"),
        ("run", r"compute_square \(number=3\)"),
        ("show prompt", r'"\(rank 1\) "'))
    job.sandbox.assert_no_processes()


def test_watch_string_instruction(record_once, mpi):
    run_gdb_steps(
        record_once(mpi, "gdb/forward.c", 2), 0,
        "tbreak fill_block", "continue", "watch block[2048]",
        ("continue", "Old value = 0", "New value = 1", "fill_block"),
        ("continue", "Old value = 1", "New value = 2", "fill_block"),
        "delete",
        ("mpi next", "MPI_Finalize"),
        ("mpi origin block[100]", "Rank 0 wrote it at ", get_line_pattern("gdb/forward.c", "rep stosb")),
        ("print value", "= 3"))


@pytest.mark.quick
def test_print_backtrace_at_crash(record_once, mpi):
    run_gdb_steps(
        record_once(mpi, "crash.c", 4), 0,
        ("continue", "counted the samples of rank 1", "SIGSEGV"),
        ("backtrace", "#0", "tally", get_line_pattern("crash.c", "histogram[bins[i]]++"), "#1", "main"),
        ("continue", "Caught signal 11", "SIGSEGV"),  # UCX's handler raises it again
        ("continue", r"ends here \(SIGSEGV\)"),
        ("continue", "terminated with signal SIGSEGV"))


def test_debug_program_started_by_script(sandbox, mpi):
    script = sandbox.directory / "start.sh"
    script.write_text(f"#!/bin/sh\n/bin/echo starting\n{mpi.build('gdb/forward.c')}\n/bin/true\n")
    script.chmod(0o755)
    run_gdb_steps(
        sandbox.record(mpi, 1, script), 0,
        "break compute_square",
        ("continue", r"compute_square \(number=1\)"),
        ("continue", r"compute_square \(number=2\)"),
        ("run", r"compute_square \(number=1\)"))


def test_switch_ranks_in_one_session(record_once, mpi):
    run_gdb_steps(
        record_once(mpi, "crash.c", 4), 0,
        ("continue", "SIGSEGV"),
        ("mpi rank 2", "Rank 2"),
        ("show prompt", r'"\(rank 2\) "'),
        "break bin_of if sample == 5",
        ("continue", r"bin_of \(rank=2, sample=5\)"),
        ("mpi rank 4", "Rank 4 is not in the recording"),
        ("mpi RANK  3 ", "Rank 3"),
        ("continue", r"bin_of \(rank=3, sample=5\)"),
        ("info proc mappings", "crash"),
        ("run", r"bin_of \(rank=3, sample=5\)"))


@pytest.mark.on(*ORIGIN_MPIS)
def test_trace_invalid_value_to_origin(record_once, mpi):
    receive, send = get_line_pattern("crash.c", "MPI_Recv"), get_line_pattern("crash.c", "MPI_Send")
    run_gdb_steps(
        record_once(mpi, "crash.c", 4), 0,
        ("continue", "SIGSEGV", "tally"),
        ("print bins[i]", "= -2147483648"),
        ("mpi origin bins[i]", "Rank 0 received it in call 3, MPI_Recv at ", receive, "byte 20",
         "Rank 2 sent it in call 2, MPI_Send at ", send, "byte 20",
         "Rank 2 wrote it at ", get_line_pattern("crash.c", "bins[i] = bin_of")),
        ("show prompt", r'"\(rank 2\) "'),
        ("print i", "= 5"),
        ("mpi next", "Rank 2 is at call 2", "#0 ", "main", send),
        ("mpi receiver", "Rank 0 is at call 3", "#0 ", "main", receive),
        ("print worker", "= 2"))


@pytest.mark.quick
def test_navigate_between_calls(record_once, mpi):
    startup_output, _ = run_gdb_steps(
        record_once(mpi, "crash.c", 4), 0,
        ("print worker", "= 1"),
        ("mpi log", "   call 1, MPI_Init", "=> call 2, MPI_Recv", "from rank 1", "   call 3"),
        ("mpi receiver", "Rank 0 sends nothing in call 2"),
        ("mpi back", "No mpi command has moved"),
        ("mpi goto 4", "Rank 0 has no call 4. Its calls are 1 to 3"),
        ("mpi goto two", "Usage: mpi goto CALL"),
        ("mpi prev 2", "before rank 0's first MPI call"),
        ("mpi leap", "no such mpi command"),
        ("mpi origin worker + 1", "is not in memory"),
        ("mpi origin bins", "That is 32 bytes"),
        "break tally", "continue", "next", "next", "next",
        ("print i", "= 1"),
        ("mpi where", "Rank 0 is after call 2"),
        ("mpi sender", "Rank 1 is at call 2, MPI_Send", "#0 "),
        ("mpi prev", "Rank 1 is at call 1, MPI_Init", "#0 ", get_line_pattern("crash.c", "MPI_Init")),
        ("mpi back", "Rank 1 is at call 2"),
        ("mpi back", "Rank 0 is after call 2", "tally"),
        ("print i", "= 1"),
        ("continue", "Breakpoint 1, tally"),
        "delete", "continue", "continue", "continue",
        ("continue", "terminated"),
        ("mpi prev", "Rank 0 is at call 3"),
        ("print worker", "= 2"),
        options=["--call", 2])
    assert re.search("Rank 0 is at call 2.*\n#0 .*" + get_line_pattern("crash.c", "MPI_Recv"), startup_output)


def find_call_number(job, rank, text, name="gdb/relay.c"):
    """Returns the number of the last call of `rank` from the source line that contains `text`."""
    log = job.sandbox.run_rrmpi("log", job.directory, "--rank", rank).stdout
    return int(re.findall(rf"^ *\d+ +(\d+) +\S+ +\w+ at {get_line_pattern(name, text)}", log, re.M)[-1])


def make_origin_step(expression, *patterns):
    return (f"mpi origin {expression}", *patterns)


def get_write_pattern(rank, text):
    return f"Rank {rank} wrote it at " + get_line_pattern("gdb/relay.c", text)


ORIGINS = {
    "relayed": make_origin_step("relayed[1]", "Rank 0 received it in call \\d+, MPI_Irecv", "byte 8",
                                "Rank 1 sent it", "byte 8", "Rank 1 received it", "byte 16", "Rank 2 sent it",
                                get_write_pattern(2, "chain[i] = ")),
    "same value again": make_origin_step("repeated", "Rank 2 sent it", get_write_pattern(2, "repeated = 7")),
    "gathered": make_origin_step("gathered[2][1]", "MPI_Gather", "byte 20", "Rank 2 sent it", "byte 4",
                                 get_write_pattern(2, "own[1] = ")),
    "reduced": make_origin_step("sum", "MPI_Allreduce", "rank 0: 10", "rank 1: 11", "rank 2: 12",
                                "combines the values of several ranks", "MPI_Allreduce"),
    "strided": make_origin_step("column[2]", "Rank 1 sent it", "Rank 1 wrote it at"),
}
if FULL:
    ORIGINS |= {
        "changed after arrival": make_origin_step("relayed[0]", get_write_pattern(0, "relayed[0]++")),
        "never written": make_origin_step("column[1]", "never written since the program started"),
        "broadcast": make_origin_step("setting", "MPI_Bcast", get_write_pattern(1, "setting = 42")),
        "scattered": make_origin_step("part", "MPI_Scatter", get_write_pattern(2, "parts[0] = ")),
        "all to all": make_origin_step("swapped[1]", "MPI_Alltoall", get_write_pattern(1, "parts[0] = ")),
        "in place": make_origin_step("shared[2]", "MPI_Allgather", get_write_pattern(2, "shared[rank] = ")),
        "own part in place": make_origin_step("shared[0]", get_write_pattern(0, "shared[rank] = ")),
    }


@pytest.mark.on("debian-mpich", *["debian-openmpi"] * FULL)
@pytest.mark.parametrize("case", ORIGINS)
def test_find_origin(record_once, mpi, case):
    job = record_once(mpi, "gdb/relay.c", 3)
    run_gdb_steps(job, 0, ORIGINS[case], options=["--call", find_call_number(job, 0, "MPI_Finalize")])


def test_find_senders_of_collectives_and_waits(record_once, mpi):
    job = record_once(mpi, "gdb/relay.c", 3)
    run_gdb_steps(
        job, 0,
        ("mpi sender", "Rank 1 is at call \\d+, MPI_Send", "#0 "),
        (f"mpi rank 0 {find_call_number(job, 0, 'MPI_Gather')}", "MPI_Gather"),
        ("mpi sender", "rank 1, call", "rank 2, call", "Choose one"),
        ("mpi sender 2", "Rank 2 is at call \\d+, MPI_Gather"),
        ("mpi sender", "receives nothing"),
        ("mpi prev", "MPI_Bcast"),
        ("mpi sender", "Rank 1 is at call \\d+, MPI_Bcast"),
        options=["--call", find_call_number(job, 0, "MPI_Wait")])


@pytest.mark.parametrize("flags", [("-O2", "-fno-plt"), *[()] * FULL])
def test_seek_to_late_call(record_once, mpi, flags):
    rounds = choose_by_mode(100_000, 2_000_000)
    job = record_once(mpi, "gdb/loop.c", 1, f"-DROUNDS={rounds}", *flags)
    log = job.sandbox.run_rrmpi("log", job.directory, "--function", "iprobe").stdout
    empty, found = (int(line.split()[1]) for line in log.splitlines() if "MPI_Iprobe" in line)
    run_gdb_steps(
        job, 0,
        ("frame", "#0 ", get_line_pattern("gdb/loop.c", "MPI_Barrier")),
        ("print round_number", f"= {rounds - 10}\n"),
        ("mpi next 3", "#0 "),
        ("print round_number", f"= {rounds - 7}\n"),
        (f"mpi goto {empty}", "found nothing", get_line_pattern("gdb/loop.c", "MPI_Iprobe")),
        ("print polls", "= 0\n"),
        (f"mpi goto {found}", "sent by", "main"),
        ("print polls", "= 1000\n"),
        options=["--call", rounds - 9])


def test_seek_to_calls_of_several_threads(record_once, mpi):
    job = record_once(mpi, "gdb/threads.c", 1)
    log = job.sandbox.run_rrmpi("log", job.directory, "--function", "sendrecv*").stdout
    calls = re.findall(r"^ *0 +(\d+) .*\n.*tag (\d+)", log, re.M)
    assert len(calls) == 6
    run_gdb_steps(job, 0, *(step for number, tag in calls for step in [
        (f"mpi goto {number}", get_line_pattern("gdb/threads.c", "MPI_Sendrecv")),
        ("print tag", f"= {tag}\n")]))


def test_escape_special_characters(sandbox, mpi):
    job = record_special_names(sandbox, mpi)
    _, responses = run_gdb_steps(
        job, 0,
        ("mpi log", re.escape(SPECIAL_NAMES["file"]), re.escape(SPECIAL_NAMES["communicator"].split("\n")[0])),
        ("mpi next", "Rank 0 is at"),
        ("mpi origin value", "Rank 1 wrote it at " + re.escape(SPECIAL_NAMES["file"])),
        ("run", "ends here"),
        options=["--call", 3])
    assert "\33" not in responses[0] and not list(sandbox.directory.rglob("made"))


def test_debug_rebuilt_program_and_archive(sandbox, mpi):
    """gdb loads the symbols of the recorded program and library, and the sources in an archive."""
    directory = sandbox.directory / "it's ünï #1"
    directory.mkdir()
    shutil.copy(TEST_DIRECTORY / "programs/gdb/forward.c", directory)

    def build_program(*flags):
        sandbox.run("mpicc.mpich", "-g", "-shared", "-fPIC", "-Dmain=work", "-Wl,-soname,libwork.so.1",
                    *flags, "-o", "libwork.so.1.0", "forward.c", cwd=directory)
        sandbox.run("gcc", *flags, "-o", "app", "-xc", "-", "-xnone", "libwork.so.1.0",
                    "-Wl,-rpath,$ORIGIN", cwd=directory,
                    input="int work(int, char **); int main(int c, char **v) { return work(c, v); }")

    build_program()
    (directory / "libwork.so.1").symlink_to("libwork.so.1.0")
    job = sandbox.record(mpi, 1, directory / "app", status=3)
    sandbox.environment["XDG_CACHE_HOME"] = str(directory / "cache")
    sandbox.run_rrmpi("pack", job.directory, "-o", sandbox.directory / "packed")
    build_program("-O2")
    steps = ["set breakpoint pending on", "break compute_square",
             ("continue", r"compute_square \(number=1\)", r"return number \* number"),
             ("backtrace", "#1 .* in work", "#2 .* in main")]
    run_gdb_steps(job, 0, *steps)
    for name in ("forward.c", "app", "libwork.so.1", "libwork.so.1.0"):
        (directory / name).unlink()
    run_gdb_steps(Job(sandbox, sandbox.directory / "packed"), 0, *steps, ("mpi prev", "MPI_Init"))


@pytest.mark.parametrize("options, status, expected_error", [
    (["--rank", 0, "--call", 4], 1, "call"),
    (["--rank", 0, "--call", 0], 2, "--call takes a whole number"),
    (["--rank", 0, "--call", 1, "--autopilot"], 2, "takes no --call"),
    (["--rank", 0, "--serve", 65536], 2, "--serve takes a port"),
    (["--call", 1], 2, "choose a rank"),
    (["--rank", 0, "--", "--no-such-option"], 1, "unrecognized option"),
])
def test_reject_invalid_arguments(record_once, mpi, options, status, expected_error):
    job = record_once(mpi, "crash.c", 4)
    assert expected_error in job.sandbox.run_rrmpi("replay", job.directory, *options, status=status).stderr
    job.sandbox.assert_no_processes()


def start_server(job, *options):
    server = job.sandbox.start(RRMPI, "replay", job.directory, "--serve", 0, *options)
    port = int(re.search(r"127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
    return server, port, server.stdout.readline().strip()


def read_until(process, *patterns):
    """Reads the stdout of `process` until each of `patterns` has matched a line."""
    text = ""
    while patterns:
        line = process.stdout.readline()
        text += line
        assert line and "^error" not in line, text
        patterns = [pattern for pattern in patterns if not re.search(pattern, line)]


@pytest.mark.timeout(120)
def test_serve_machine_interface_client(record_once, mpi):
    """Uses gdb's machine interface, with the commands that an editor sends."""
    job = record_once(mpi, "crash.c", 4)
    server, port, source = start_server(job, "--rank", 0, "--call", 2)
    listening = job.sandbox.run("ss", "-Hltn", f"sport = :{port}").stdout
    assert [line.split()[3] for line in listening.splitlines()] == [f"127.0.0.1:{port}"]
    gdb = job.sandbox.start("gdb", "-nx", "--interpreter=mi", mpi.build("crash.c"),
                            stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
    for token, (command, *patterns) in enumerate([
        (f'-interpreter-exec console "{source}"', ""),
        (f"-target-select remote 127.0.0.1:{port}", ""),
        ("-stack-list-frames", 'level="0",[^}]*func="main"'),
        ("-break-insert tally", ""),
        ("-exec-continue", 'reason="breakpoint-hit"'),
        ('-interpreter-exec console "mpi sender"', r"^\*stopped", "Rank 1 is at call 2"),
        ("-data-evaluate-expression rank", 'value="1"'),
    ], 1):
        print(f"{token}{command}", file=gdb.stdin, flush=True)
        read_until(gdb, rf"^{token}\^", *patterns)
    job.sandbox.wait_for_exit(gdb, input="-gdb-exit\n")
    job.sandbox.wait_for_exit(server)
    job.sandbox.assert_no_processes()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_server_rejects_other_users(record_once, mpi):
    job = record_once(mpi, "crash.c", 4)
    server, port, _ = start_server(job, "--rank", 0)
    client_script = (f"import socket; link = socket.create_connection(('127.0.0.1', {port}));"
                     "print(link.recv(1))")
    assert job.sandbox.run("/usr/bin/python3", "-c", client_script, user=65534, cwd="/").stdout == "b''\n"
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(b"$?#3f")
        assert connection.recv(1) == b"+"
    assert "another user" in job.sandbox.wait_for_exit(server).stderr


def test_interrupt_replay(record_once, mpi):
    job = record_once(mpi, "gdb/loop.c", 1, "-DROUNDS=10", "-DSYSCALL_COUNT=30000")
    commands = ["continue", "backtrace", "mpi prev", "print round_number"]
    replay = job.sandbox.start(RRMPI, "replay", job.directory, "--", "-batch",
                               *(argument for command in commands for argument in ("-ex", command)),
                               stderr=subprocess.STDOUT)
    read_until(replay, "busy")
    os.killpg(replay.pid, signal.SIGINT)
    output = job.sandbox.wait_for_exit(replay).stdout
    assert re.search("stopped.* in main .*Rank 0 is at call.*= 11", output, re.DOTALL), output


def test_run_tutorial_commands(sandbox):
    """Runs the commands in docs/tutorial.md, and matches the documented output in order."""
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    commands, expected = [], []
    for line in "".join(blocks).splitlines():
        prompt = re.match(r"(\$|\(rank \d\)) (.*)", line)
        if not prompt:
            expected.append(line)
        elif prompt[1] == "$":
            commands.append(prompt[2])
        else:
            commands[-1] += " -- -batch" * (" -batch" not in commands[-1])
            commands[-1] += f" -ex {shlex.quote(prompt[2])}"
    sandbox.prepare_docs_commands()
    output = "".join(sandbox.run("sh", "-c", command, status=None, stderr=subprocess.STDOUT).stdout
                     for command in commands)
    remaining_output = re.sub(r"[ \t]+", " ", output)
    for line in filter(None, (" ".join(line.split()) for line in expected)):
        found = re.search(".*".join(map(re.escape, line.split("..."))), remaining_output)
        assert found, f"{line}\n{output}"
        remaining_output = remaining_output[found.end():]
