"""librrmpi.so is preloaded into arbitrary programs, so its dependencies and exports are restricted."""
import re
from fnmatch import fnmatchcase

import pytest

from harness import BUILD, ROOT

pytestmark = pytest.mark.quick

SHIM = BUILD / "librrmpi.so"


def read_export_patterns():
    """Returns the glob patterns in the `global:` section of the version script."""
    script = re.sub(r"/\*.*?\*/|#[^\n]*", "", (ROOT / "shim/librrmpi.map").read_text(), flags=re.DOTALL)
    return re.search(r"global:(.*?)local:", script, re.DOTALL)[1].replace(";", " ").split()


def test_shim_depends_only_on_libc(sandbox):
    dynamic_section = sandbox.run("readelf", "--dynamic", SHIM).stdout
    assert re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic_section) == ["libc.so.6"]


def test_shim_exports_match_version_script(sandbox):
    patterns = read_export_patterns()
    symbols = sandbox.run("nm", "--dynamic", "--defined-only", "--format=just-symbols", SHIM).stdout.split()
    assert "*" not in patterns and {"MPI_Send", "rrmpi_call"} <= set(symbols)
    unlisted = [symbol for symbol in symbols if not any(fnmatchcase(symbol, pattern) for pattern in patterns)]
    unused = [pattern for pattern in patterns if not any(fnmatchcase(symbol, pattern) for symbol in symbols)]
    assert (unlisted, unused) == ([], [])
