"""The wheel by itself."""

import importlib.metadata
import os
import subprocess
import sys
import venv
import zipfile

import pytest
from conftest import HELPER, KERNEL, pinned
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version


@pytest.fixture
def wheel():
    return pinned("WHEEL")


def run(*command):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, env=variables
    ).stdout


def test_it_links_in_an_empty_environment(wheel, sandbox):
    venv.create("empty")
    python = sandbox / "empty/bin/python"
    run(sys._base_executable, "-m", "pip", "--python", python, "install", "--no-index", wheel)
    (sandbox / "k.ll").write_bytes(KERNEL)
    (sandbox / "h.ll").write_bytes(HELPER)
    ptx = run(sandbox / "empty/bin/warplink", "link", "k.ll", "h.ll", "-o", "-")
    assert ".entry k(" in ptx
    assert (
        run(python, "-c", "import warplink; print(warplink.link('k.ll', 'h.ll').text, end='')")
        == ptx
    )
    version = run(python, "-c", "import warplink; print('warplink', warplink.__version__)")
    assert run(python, "-m", "warplink", "--version") == version


@pytest.mark.parametrize(("extra", "major"), [("cu12", 12), ("cu13", 13)])
def test_numba_gets_the_bindings_of_the_chosen_toolkit(wheel, extra, major):
    """numba-cuda alone allows the bindings of either CUDA, so Warplink's extra must choose."""
    (ours,) = importlib.metadata.distributions(path=[wheel])
    allowed = SpecifierSet()
    for lines, chosen in [(ours.requires, extra), (importlib.metadata.requires("numba-cuda"), "")]:
        for wanted in map(Requirement, lines):
            applies = wanted.marker is None or wanted.marker.evaluate({"extra": chosen})
            if wanted.name == "cuda-bindings" and applies:
                allowed &= wanted.specifier
    assert [Version(name).major for name in allowed.filter(["12.9.4", "13.0.3"])] == [major]


def test_it_is_typed_and_holds_no_tests(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {"warplink/py.typed", "warplink.pth"} <= set(names)
    assert all(name.startswith("warplink") and "__pycache__" not in name for name in names)
