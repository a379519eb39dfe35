"""Builds programs against real MPI libraries, records them, and compares replay with recording."""
import hashlib
import json
import os
import shutil
import signal
import subprocess
import time
import tomllib
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TEST_DIRECTORY = Path(__file__).resolve().parent
ROOT = TEST_DIRECTORY.parent
BUILD = Path(os.environ.get("TEST_BUILD", ROOT / "build")).resolve()
RRMPI = BUILD / "rrmpi"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "rrmpi"
CONDA = CACHE / "mpi"
MATRIX = tomllib.loads((TEST_DIRECTORY / "matrix.toml").read_text())
FULL = os.environ.get("TEST_FULL") == "1"
TIMEOUT = 90
TEST_SSH = "/run/hosts/ssh"  # under hosts.sh
MPICH = ["debian-mpich", "mpich4-ucx", "mpich4-ofi", "mpich5"]


def choose_by_mode(default_value, full_value):
    return full_value if FULL else default_value


def sample_cases(cases, step):
    """Returns all cases under --full, and otherwise every `step`-th case."""
    return list(cases)[::1 if FULL else step]


def get_private_mount_argv(script):
    """Returns an argv prefix that runs `script`, then the command, in a private mount namespace."""
    return ["unshare", "--mount", *["--map-root-user"] * (os.geteuid() != 0),
            "sh", "-c", script + ' && exec "$@"', "sh"]


def compile_program(name, flags=(), libraries=(), compiler=None):
    """Builds a file of programs/ or examples/, once for each content and command line."""
    source = next(path for path in (TEST_DIRECTORY / "programs" / name, ROOT / "examples" / name)
                  if path.exists())
    command = [compiler or COMPILERS[source.suffix], "-g", "-pthread", *flags, source, *libraries]
    key = hashlib.sha256(repr(command).encode() + source.read_bytes()).hexdigest()[:12]
    program = BUILD / "programs" / key / source.stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = program.with_suffix(f".{uuid.uuid4().hex}")
        subprocess.run([*command, "-o", temporary_path], check=True, timeout=TIMEOUT, cwd=program.parent)
        temporary_path.rename(program)
    return program


def get_unknown_mpi_argv():
    """Returns an argv prefix that makes MPI report an unknown vendor. Like MPI, the override loads after the shim."""
    vendor_library = compile_program("other_vendor.c", ["-shared", "-fPIC"])
    return ["sh", "-c", f'LD_PRELOAD=$LD_PRELOAD:{vendor_library} exec "$@"', "-"]


COMPILERS = {".c": "gcc", ".cc": "g++", ".f90": "gfortran", ".F90": "gfortran"}
WRAPPERS = {"gcc": "mpicc", "g++": "mpicxx", "gfortran": "mpifort"}


class Mpi:
    """One row of matrix.toml's [mpi] table."""

    def __init__(self, name):
        self.name = name
        self.config = MATRIX["mpi"][name]
        self.prefix = Path(self.config["prefix"].format(conda=CONDA))
        self.suffix = self.config.get("suffix", "")
        self.mpiexec = self.prefix / f"bin/mpiexec{self.suffix}"
        self.is_open_mpi = "openmpi" in name
        self.environment = {key: value.format(prefix=self.prefix)
                            for key, value in self.config.get("environment", {}).items()}

    def build(self, name, *flags, libraries=()):
        compiler = COMPILERS[Path(name).suffix]
        if self.suffix:
            return compile_program(name, flags, [*libraries, "-lm"],
                                   WRAPPERS[compiler] + self.suffix)
        headers = self.config.get("headers", "{prefix}/include").format(conda=CONDA, prefix=self.prefix)
        lib = self.prefix / "lib"
        if compiler == "gfortran":
            libraries = self.config.get("fortran", ["-lmpifort"])
        return compile_program(
            name, [*self.config.get("flags", []), *flags, f"-I{headers}", f"-I{lib}"],
            [f"-L{lib}", f"-Wl,-rpath,{lib}", "-Wl,--allow-shlib-undefined", *libraries,
             f"-l{self.config.get('library', 'mpi')}", "-lm"], self.config.get(compiler, compiler).format(conda=CONDA))

    def get_launch_argv(self, rank_count):
        return [self.mpiexec, *self.config.get("launch", []), "-n", rank_count]

    def get_multihost_argv(self, hosts):
        """Returns the launcher argv that starts rank i on hosts[i]. Requires hosts.sh."""
        host_slots = ",".join(f"{host}:{hosts.count(host)}" for host in dict.fromkeys(hosts))
        if self.is_open_mpi:
            return ["env", f"OMPI_MCA_plm_rsh_agent={TEST_SSH}", f"PRTE_MCA_plm_ssh_agent={TEST_SSH}",
                    *self.get_launch_argv(len(hosts)), "--host", host_slots, "--bind-to", "none"]
        # Intel's mpiexec accepts uneven rank counts only from a machine file.
        return ["sh", "-c", f'echo {host_slots} | tr , "\\n" >/run/machines; exec "$@"', "-", self.mpiexec,
                "-launcher", "ssh", "-launcher-exec", TEST_SSH, "-machinefile", "/run/machines", "-n", len(hosts)]


class Sandbox:
    """A working directory and an environment for commands. Tracks the processes that it starts."""

    def __init__(self, directory):
        self.directory = Path(directory)
        self.process_tag = uuid.uuid4().hex
        self.job_count = 0
        self.environment = {
            **{key: value for key, value in os.environ.items()
               if not key.startswith("RRMPI_") or key in ("RRMPI_RR", "RRMPI_PAYLOADS")},
            "PATH": f"{BUILD}:{os.environ['PATH']}", "RRMPI_DIR": str(self.directory / "recordings"),
            "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "TEST_MARK": self.process_tag,
        }

    def start(self, *command, env=None, **options):
        return subprocess.Popen(
            [str(argument) for argument in command], env={**self.environment, **(env or {})},
            **{"cwd": self.directory, "stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
               "stderr": subprocess.PIPE, "text": True, "errors": "surrogateescape",
               "start_new_session": True, **options})

    def wait_for_exit(self, process, status=0, timeout=TIMEOUT, input=None):
        """Waits for the process. Its exit status must be `status`, unless that is None."""
        try:
            stdout, stderr = process.communicate(input, timeout)
        except subprocess.TimeoutExpired:
            self.kill_processes()
            raise AssertionError(f"{process.args} timed out after {timeout} s: {process.communicate()}") from None
        assert status in (None, process.returncode), (
            f"{process.args} exited with status {process.returncode}, expected {status}\n{stdout}\n{stderr}")
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def run(self, *command, status=0, timeout=TIMEOUT, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        return self.wait_for_exit(self.start(*command, **options), status, timeout, input)

    def run_rrmpi(self, *arguments, **options):
        return self.run(RRMPI, *arguments, **options)

    def prepare_docs_commands(self):
        """Provides examples/ and an mpicc, which the commands in the documentation require."""
        (self.directory / "examples").symlink_to(ROOT / "examples")
        (self.directory / "mpicc").write_text('#!/bin/sh\nexec mpicc.mpich "$@"\n')
        (self.directory / "mpicc").chmod(0o755)
        self.environment["PATH"] = f"{self.directory}:{self.environment['PATH']}"

    def create_job(self):
        self.job_count += 1
        return Job(self, self.directory / f"job{self.job_count}")

    def record(self, mpi, rank_count, *command, options=(), env=None, argv_prefix=(), **run_options):
        """Records the command under the MPI's launcher, with `argv_prefix` before the launcher's argv."""
        job = self.create_job()
        job.result = self.run(*argv_prefix, *mpi.get_launch_argv(rank_count), *job.get_record_argv(*options), *command,
                              env={**mpi.environment, **(env or {})}, **run_options)
        return job

    def list_processes(self):
        """Returns the pids of the running processes that descend from this sandbox's commands."""
        pids = []
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if f"TEST_MARK={self.process_tag}".encode() in (entry / "environ").read_bytes():
                    pids.append(int(entry.name))
            except OSError:
                pass
        return pids

    def kill_processes(self):
        for pid in self.list_processes():
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                pass

    def assert_no_processes(self):
        wait_until(lambda: not self.list_processes(), "all processes have exited")


def measure_seconds(action, *arguments, **options):
    """Calls `action`, and returns the elapsed time in seconds."""
    start = time.monotonic()
    action(*arguments, **options)
    return time.monotonic() - start


def wait_until(condition, description, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout} s waiting until {description}"
        time.sleep(0.02)


class Job:
    """A recording. `result` holds the output and exit status of its launcher."""

    def __init__(self, sandbox, directory):
        self.sandbox = sandbox
        self.directory = directory
        self.result = None

    def get_record_argv(self, *options):
        return [RRMPI, "record", "-o", self.directory, *options]

    def remove(self):
        shutil.rmtree(self.directory)

    def get_inspected_values(self, name):
        """Returns the (rank, value) pairs that programs/inspect.c printed for `name`."""
        lines = [line.split(maxsplit=2) for line in self.result.stdout.splitlines()]
        return sorted((int(line[0]), line[2]) for line in lines if line[1:2] == [name])

    def query_json(self, command, *options, **run_options):
        return json.loads(self.sandbox.run_rrmpi(command, self.directory, "--json", *options, **run_options).stdout)

    def read_log(self, *options):
        lines = self.sandbox.run_rrmpi("log", self.directory, "--json", *options).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def verify(self, rank_count):
        result = self.query_json("verify", timeout=TIMEOUT + 3 * rank_count)
        assert result["ok"] and len(result["ranks"]) == rank_count, result

    def replay(self, rank):
        result = self.sandbox.run_rrmpi("replay", self.directory, "--rank", rank, "--autopilot")
        assert "[ERROR" not in result.stderr and "rrmpi: this replay" not in result.stderr
        return result.stdout

    def replay_all(self):
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return list(pool.map(self.replay, [rank["rank"] for rank in self.query_json("info")["ranks"]]))

    def check_replay(self, rank_count):
        """Asserts that every rank verifies, and that the replays print exactly the recorded output."""
        self.verify(rank_count)
        recorded = self.result.stdout.splitlines()
        replays = [output.splitlines() for output in self.replay_all()]
        assert recorded and sorted(sum(replays, [])) == sorted(recorded)
        for lines in replays:
            remaining = iter(recorded)
            assert all(line in remaining for line in lines), "a rank's replay printed its lines in a different order"

    def run_gdb(self, rank, *commands, options=(), status=0):
        """Runs gdb `commands` on `rank`, and returns stdout and stderr combined.

        gdb must exit with `status`. In batch mode, that is 1 if the last command fails.
        """
        script = [argument for command in commands for argument in ("-ex", command)]
        return self.sandbox.run_rrmpi("replay", self.directory, "--rank", rank, *options, "--", "-batch",
                                      *script, status=status, stderr=subprocess.STDOUT).stdout
