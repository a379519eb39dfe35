"""rrmpi needs only glibc 2.28 and Linux 4.18, and its tarball works in a root file system with that glibc."""
import json
import os
import re
import shutil

import pytest

from harness import BUILD, CACHE, FULL, ROOT, RRMPI, get_private_mount_argv

OLDEST_GLIBC = (2, 28)
FIRST_NEWER_SYSCALL = 335  # Linux 4.18 ends with rseq
# Older versions of glibc define these in libc_nonshared.a, and newer headers rename the __isoc23_ ones.
RENAMED_SYMBOLS = r"[fl]?stat(at)?(64)?|mknod(at)?|__isoc23_\w+"
NOBODY = 65534

ROOT_PREFIX = CACHE / "tarball/test"
SYSROOT = ROOT_PREFIX / "x86_64-conda-linux-gnu/sysroot"
# The root has glibc, and conda-forge's bash, coreutils, MPICH and gdb.
MOUNT_ROOT = f"""
mkdir -p root/lib64 root/usr/bin root/etc root/dev root/proc root/sys root/tmp "root{ROOT_PREFIX}" &&
chmod 1777 root/tmp && echo 127.0.0.1 localhost "$(uname -n)" >root/etc/hosts &&
mount --bind "{SYSROOT}/lib64" root/lib64 && mount --bind "{ROOT_PREFIX}" "root{ROOT_PREFIX}" &&
mount --rbind /dev root/dev && mount --rbind /proc root/proc && mount --rbind /sys root/sys"""
HIDE_MPI = f""" && find "root{ROOT_PREFIX}/lib" -type f -regex '.*/lib\\(mpi\\|fabric\\|uc[mpst]\\)[.]so.*' \\
    -exec mount --bind /dev/null {{}} ';'"""


def read_symbol_versions(sandbox, path):
    """Returns (name, glibc version, is_defined) for each versioned dynamic symbol."""
    table = sandbox.run("objdump", "--dynamic-syms", path).stdout
    return [(name, tuple(map(int, version.split("."))), "*UND*" not in fields)
            for fields, version, name in re.findall(r"^(.*)GLIBC_([\d.]+)\)?\s+(\S+)$", table, re.MULTILINE)]


@pytest.mark.quick
def test_imports_exist_in_oldest_glibc(sandbox):
    glibc = re.findall(r"=> (\S+/lib[cm]\.so\.6)", sandbox.run("ldd", RRMPI).stdout)
    available = {name for library in glibc for name, version, is_defined in read_symbol_versions(sandbox, library)
                 if is_defined and version <= OLDEST_GLIBC}
    assert "dlsym" in available and "gettid" not in available
    for binary in [RRMPI, *BUILD.glob("librrmpi*.so")]:
        assert [name for name, version, is_defined in read_symbol_versions(sandbox, binary)
                if version > OLDEST_GLIBC and name not in available and not re.fullmatch(RENAMED_SYMBOLS, name)
                ] == [], binary


@pytest.mark.quick
def test_system_calls_exist_in_oldest_kernel(sandbox):
    macros = sandbox.run("gcc", "-dM", "-E", "-include", "sys/syscall.h", "-x", "c", "/dev/null").stdout
    newer_calls = {name for name, number in re.findall(r"__NR_(\w+) (\d+)", macros)
                   if int(number) >= FIRST_NEWER_SYSCALL}
    assert "pidfd_open" in newer_calls
    for layer in ("analysis", "cli", "common", "recorder", "recording", "replay", "rr", "shim", "support"):
        for source in (ROOT / layer).rglob("*.[ch]"):
            assert not newer_calls & set(re.findall(r"\b(?:SYS|__NR)_(\w+)", source.read_text())), source


def create_root(sandbox):
    """Returns the unprivileged user's home in a new root file system, and the argv that enters it once mounted."""
    sandbox.run(ROOT / "tools/get-conda-prefix", ROOT_PREFIX, "sysroot_linux-64=2.28", "mpich=4.3.2", "gdb", "bash",
                "coreutils", env={"CONDA_OVERRIDE_GLIBC": "2.28"}, timeout=900)
    root = sandbox.directory / "root"
    home = root / "home/user"
    for directory in (home, root / "usr/bin"):
        directory.mkdir(parents=True)
    (root / "bin").symlink_to("usr/bin")
    for name, target in {"sh": "bash", "bash": "bash", "echo": "echo"}.items():
        (root / "usr/bin" / name).symlink_to(ROOT_PREFIX / "bin" / target)
    shutil.copy(SYSROOT / "usr/bin/ldd", root / "usr/bin")
    user_options = []
    if os.geteuid() == 0:
        os.chown(home, NOBODY, NOBODY)
        user_options = [f"--userspec={NOBODY}:{NOBODY}"]
    return home, [shutil.which("chroot", path="/usr/sbin:/usr/bin"), *user_options,
                  "root", ROOT_PREFIX / "bin/env", "-i", "-C", "/home/user", "HOME=/home/user",
                  f"TEST_MARK={sandbox.process_tag}", f"PATH={ROOT_PREFIX}/bin:/usr/bin"]


def check_licences(prefix):
    packages = " ".join(path.name for path in (prefix / "share/licenses").iterdir() if any(path.iterdir()))
    for name in ("rrmpi", "rr_", "libc6", "libcapnp", "libglib", "jansson", "elfutils", "libarchive", "trace-format"):
        assert name in packages


@pytest.mark.skipif(not FULL, reason="runs under --full")
@pytest.mark.timeout(2400)
def test_use_tarball_on_oldest_glibc(sandbox):
    tarball = sandbox.run(ROOT / "dev", "tarball", timeout=1200).stdout.splitlines()[-1]
    home, enter_root = create_root(sandbox)
    (home / "my tools").mkdir()
    if os.geteuid() == 0:
        os.chown(home / "my tools", NOBODY, NOBODY)
    with open(tarball, "rb") as archive:  # the root has no tar
        sandbox.run("tar", "xzf", "-", cwd=home / "my tools", stdin=archive, user=home.stat().st_uid)
    prefix, = (home / "my tools").iterdir()
    check_licences(prefix)
    shutil.copy(prefix / "share/doc/rrmpi/examples/crash.c", home)
    sandbox.run(ROOT / "tools/glibc-cc", ROOT_PREFIX, "-g", f"-fdebug-prefix-map={home}=/home/user", "-o", "crash",
                "crash.c", f"-I{ROOT_PREFIX}/include", f"-L{ROOT_PREFIX}/lib", f"-Wl,-rpath,{ROOT_PREFIX}/lib", "-lmpi",
                cwd=home)
    module_commands = sandbox.run("modulecmd", "bash", "load", "rrmpi",
                                  env={"MODULEPATH": str(prefix / "share/modulefiles"), "PATH": "/usr/bin"}).stdout
    module_commands = module_commands.replace(str(sandbox.directory / "root"), "")

    def run_shell(script, has_mpi=True, **options):
        return sandbox.run(*get_private_mount_argv(MOUNT_ROOT + ("" if has_mpi else HIDE_MPI)), *enter_root, "bash",
                           "-c", f"{module_commands}\nPATH+=:{ROOT_PREFIX}/bin\n{script}", **options).stdout

    assert "version 2.28" in run_shell("/lib64/libc.so.6")
    assert "MPICH" in run_shell("rrmpi doctor ./crash")
    run_shell("rrmpi run -n 4 -o job ./crash", status=None)
    assert "4 of 4 ranks replay" in run_shell("rrmpi verify job")
    assert (home / "job/rank-0").stat().st_uid == home.stat().st_uid
    assert "error while loading shared libraries" in run_shell("./crash 2>&1", has_mpi=False, status=127)
    assert "4 of 4 ranks replay" in run_shell("rrmpi verify job", has_mpi=False)
    report = json.loads(run_shell("rrmpi explain job --json", status=None))
    assert (report["verdict"], report["culprits"]) == ("crash", [0])
    output = run_shell("rrmpi replay job --rank 0 -- -batch -ex continue -ex 'mpi origin bins[i]' 2>&1", timeout=300)
    assert "SIGSEGV" in output and "histogram[bins[i]]++" in output and "Rank 2 wrote it at crash.c:39" in output
    assert "4 of 4 ranks replay" in run_shell("rrmpi pack job -o job.tar.zst && rrmpi verify job.tar.zst", timeout=300)
    run_shell("rrmpi timeline job -o job.html && rrmpi timeline job -o trace.otf2")
    environment = run_shell("LD_LIBRARY_PATH=/site/lib rrmpi record -o environment env")
    assert re.findall(r"^LD_LIBRARY_PATH=.*", environment, re.MULTILINE) == ["LD_LIBRARY_PATH=/site/lib"]
