"""The Spack recipe. It installs the tarball of `./dev tarball`, which has rr and every library."""
import os

from spack.package import (  # type: ignore[import]  # Spack is not installed for the type check
    Package, conflicts, depends_on, install_tree, license, requires, variant, version)


class Rrmpi(Package):  # type: ignore[misc]
    """Time-travel debugging for MPI: records a job with rr, and replays any rank under gdb."""

    # Spack's convention for a manual download: the tarball is in the current directory, or in a mirror.
    url = f"file://{os.getcwd()}/rrmpi-0.1.0-linux-x86_64.tar.gz"
    manual_download = True

    license("MIT")
    version("0.1.0")

    variant("gdb", default=False, description="Use Spack's gdb instead of the system's")
    depends_on("gdb+python", type="run", when="+gdb")
    requires("platform=linux")
    for family in ("aarch64", "ppc64le", "riscv64"):
        conflicts(f"target={family}:", msg="rrmpi runs on x86-64 only")

    def install(self, spec: object, prefix: str) -> None:
        install_tree(".", prefix, symlinks=True)
