"""Helpers shared by the gdb and timeline tests."""
import re

from harness import ROOT, TEST_DIRECTORY, Job

SPECIAL_NAMES = {
    "directory": "a \"job's\" $(touch made) <b>ü",
    "file": "<script>alert(\"it's\")<\\script> `touch made` é.c",
    "function": "f<img src=x onerror=alert(1)>",
    "communicator": "</script><script>alert('\"')</script>\nshell touch made\n\33[2J",
}


def record_special_names(sandbox, mpi):
    """The assembler rejects the function name, so it is patched over a placeholder of the same length."""
    placeholder = "f" * len(SPECIAL_NAMES["function"])
    source, program = sandbox.directory / SPECIAL_NAMES["file"], sandbox.directory / "names"
    source.write_bytes((TEST_DIRECTORY / "programs/gdb/names.c").read_bytes())
    flags = sandbox.run("pkg-config", "--cflags", "--libs", "mpich").stdout.split()
    sandbox.run("gcc", "-g", f"-DFUNCTION={placeholder}", "-o", program, source, *flags)
    program.write_bytes(
        program.read_bytes().replace(placeholder.encode(), SPECIAL_NAMES["function"].encode()))
    job = Job(sandbox, sandbox.directory / SPECIAL_NAMES["directory"])
    sandbox.run(*mpi.get_launch_argv(2), *job.get_record_argv(), program, SPECIAL_NAMES["communicator"])
    return job


def run_gdb_steps(job, rank, *steps, options=(), status=0):
    """Runs gdb. Each step is a command, or a command and the patterns that its output must match in order."""
    steps = [(step,) if isinstance(step, str) else step for step in steps]
    output = job.run_gdb(rank, *(command for step in steps for command in ("echo @@@\\n", step[0])),
                         options=options, status=status)
    startup_output, *responses = output.split("@@@\n")
    assert len(responses) == len(steps), output
    for (command, *patterns), response in zip(steps, responses):
        assert re.search(".*".join(patterns), response, re.DOTALL), f"{command}\n{output}"
    assert not re.search(r"internal-error|Python Exception|\[FATAL|\[ERROR", output), output
    return startup_output, responses


def get_line_pattern(name, text):
    """Returns a regex for the FILE:LINE of the only line of source file `name` that contains `text`."""
    path = ROOT / "examples" / name if "/" not in name else TEST_DIRECTORY / "programs" / name
    line_number, = (line_number for line_number, line in enumerate(path.read_text().splitlines(), 1)
                    if text in line)
    return rf"{re.escape(path.name)}:{line_number}\b"


def get_location(name, text):
    """Returns the FILE:LINE that get_line_pattern matches, for gdb's `break`."""
    return get_line_pattern(name, text).removesuffix(r"\b").replace("\\", "")
