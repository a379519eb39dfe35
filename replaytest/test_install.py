"""An installed rrmpi works for an unprivileged user, with no checkout and no build tree."""
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import ROOT, Sandbox, sample_cases

PRIVATE_RR = Path(os.environ.get("XDG_DATA_HOME", Path.home() / ".local/share")) / "rrmpi/rr"
NOBODY = 65534

# Other users cannot read root's home, so mount an empty one that contains only the private rr.
AS_NOBODY = f"""
rr=$1 checkout=$2 home=$3 staging=$4; shift 4
[ ! -d "$rr" ] || mount --bind "$rr" "$staging"
mount -t tmpfs none "$checkout" && mount -t tmpfs none "$home" || exit
mkdir -p "$rr" && mount --bind "$staging" "$rr" || exit
exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups "$@"
"""


class User(Sandbox):
    """An unprivileged user's home, with rrmpi installed in `prefix`."""

    def __init__(self, directory):
        super().__init__(directory)
        self.prefix = self.directory / "my tools/usr"
        self.environment.update(
            HOME=str(directory), XDG_DATA_HOME=str(PRIVATE_RR.parent.parent),
            XDG_CACHE_HOME=str(self.directory / "cache"), PATH=f"{self.prefix}/bin:/usr/bin:/bin")
        self.setpriv_argv = []
        if os.geteuid() == 0:
            (self.directory / "cache").mkdir()  # or root's ccache would create it, during the build
            for path in (directory, self.directory / "cache"):
                os.chown(path, NOBODY, NOBODY)
            (self.directory / "staging").mkdir()
            self.setpriv_argv = ["unshare", "--mount", "sh", "-c", AS_NOBODY, "sh", PRIVATE_RR, ROOT,
                                 Path.home(), self.directory / "staging"]

    def run_shell(self, script, **options):
        return self.run(*self.setpriv_argv, "bash", "-ec", script, **options)


def install_from_source(user, clone):
    user.run("meson", "setup", "build", "--prefix", user.prefix, "--optimization=0", cwd=clone)
    user.run("meson", "install", "-C", "build", cwd=clone, timeout=400)


def install_from_package(user, clone):
    package = user.run("./dev", "package", cwd=clone, timeout=400,
                       env={"PATH": os.environ["PATH"]}).stdout.strip()
    assert "Inst rrmpi" in user.run("apt-get", "--simulate", "install", package).stdout
    assert "libarchive" in user.run("dpkg-deb", "--field", package, "Depends").stdout
    user.run("dpkg-deb", "--extract", package, user.prefix.parent)


@pytest.fixture(scope="module", params=sample_cases([install_from_package, install_from_source], 2))
def user(request):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        user = User(home)
        user.run("git", "clone", "--quiet", ROOT.as_uri(), "clone", env={"HOME": str(Path.home())})
        request.param(user, user.directory / "clone")
        shutil.rmtree(user.directory / "clone")
        user.environment["SHARE"] = str(user.prefix / "share")
        yield user
        user.kill_processes()


def read_docs_snippet(user, language):
    manual = (user.prefix / "share/doc/rrmpi/docs/install.md").read_text()
    return re.search(f"```{language}\n(.*?)```", manual, re.DOTALL)[1]


def check_crash(user):
    output = user.run_shell("""
        id -u
        mpicc.mpich -g -o crash "$SHARE/doc/rrmpi/examples/crash.c"
        rrmpi run -n 3 ./crash >/dev/null || true
        rrmpi verify
        rrmpi replay --rank 0 -- -batch -ex continue""").stdout
    assert not output.startswith("0\n") and "3 of 3 ranks replay" in output
    assert "SIGSEGV" in output and "histogram[bins[i]]++" in output


def check_outdated_rr_error(user):
    old_rr = user.directory / "old-rr"
    old_rr.write_text('#!/bin/sh\n[ "$1" = --version ] && echo "rr version 5.6.0" || exit 1\n')
    old_rr.chmod(0o755)
    stderr = user.run_shell("rrmpi run -n 1 true", env={"RRMPI_RR": str(old_rr)}, status=1).stderr
    script = Path(re.search(r"run '?(/.*/get-rr)", stderr)[1])
    assert "too old" in stderr and script.is_relative_to(user.prefix)
    assert os.access(script, os.X_OK) and script.with_name("debian.sh").exists()


def check_man_pages_and_completion(user):
    def get_completions(*arguments):
        return user.run("bash", "-c", """
            . "$SHARE/bash-completion/completions/rrmpi"
            COMP_WORDS=(rrmpi "$@") COMP_CWORD=$#
            _rrmpi rrmpi "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
            echo "${COMPREPLY[@]}" """, "bash", *arguments).stdout.split()

    def render_man_page(name):
        page = user.run("man", "--warnings", "-M", user.prefix / "share/man", name,
                        env={"MANWIDTH": "200"})
        assert not page.stderr
        return page.stdout

    assert get_completions("re") == ["record", "replay", "restore"]
    assert get_completions("pack", "--r") == ["--ranks"]
    assert get_completions("run", "--fabric", "u") == ["ucx"]
    page = render_man_page("rrmpi")
    for command in set(get_completions("")) - {"--help", "--version", "rr"}:
        section = page.split(f"rrmpi {command} [OPTIONS]")[1].split("\n   rrmpi ")[0]
        assert all(option in section for option in get_completions(command, "-")
                   if option not in ("--help", "--usage"))
    assert "RRMPI_NO_SHM: auto, 0, 1" in render_man_page("librrmpi")


def check_pkg_config(user):
    directory = next(user.prefix.rglob("pkgconfig"))
    for variable in ("rrmpi", "preload"):
        path = user.run("pkg-config", f"--variable={variable}", "rrmpi",
                        env={"PKG_CONFIG_PATH": str(directory)}).stdout.strip().replace("\\", "")
        assert (user.prefix / path.split("/usr/")[-1]).is_file()


def check_ci_snippet(user, tool):
    file, text, commands = {
        "meson": ("meson.build", "project('p', 'c')\nsolver = executable('solver', 'solver.c')\n",
                  "meson setup build; ! meson test -C build --print-errorlogs"),
        "cmake": ("CMakeLists.txt", "cmake_minimum_required(VERSION 3.18)\nproject(p C)\n"
                  "enable_testing()\nadd_executable(solver solver.c)\n",
                  "cmake -B build -DCMAKE_BUILD_TYPE=Debug; cmake --build build;"
                  "! ctest --test-dir build --output-on-failure"),
    }[tool]
    output = user.run_shell(f"""
        mkdir project; cd project
        cp "$SHARE/doc/rrmpi/examples/crash.c" solver.c
        cat >{file}
        {commands}
        {read_docs_snippet(user, "sh")}
        rrmpi verify build/recordings/*.tar.zst""", input=text + read_docs_snippet(user, tool),
                            env={"CC": "mpicc.mpich"}, timeout=200).stdout
    assert "solver.c:20" in output and "3 of 3 ranks replay" in output


def test_use_installation(user, request):
    """One test, so that parallel runs build each installation once."""
    check_crash(user)
    check_outdated_rr_error(user)
    check_man_pages_and_completion(user)
    check_pkg_config(user)
    check_ci_snippet(user, "meson" if "source" in request.node.name else "cmake")
