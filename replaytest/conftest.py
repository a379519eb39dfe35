"""Fixtures of the replay suite."""
import shutil

import pytest

from harness import MATRIX, Mpi, Sandbox


@pytest.fixture
def sandbox(tmp_path):
    instance = Sandbox(tmp_path)
    yield instance
    instance.kill_processes()
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.fixture
def mpi(request):
    """Debian's MPICH, or each library that the test's `on` mark names."""
    library = Mpi(getattr(request, "param", "debian-mpich"))
    if not library.mpiexec.exists():
        if shutil.which("micromamba"):
            pytest.fail(f"{library.mpiexec} is missing. Run ./dev test.")
        pytest.skip(f"{library.name} comes from conda-forge, which requires micromamba")
    return library


def pytest_generate_tests(metafunc):
    for mark in metafunc.definition.iter_markers("on"):
        metafunc.parametrize("mpi", mark.args or list(MATRIX["mpi"]), indirect=True)
