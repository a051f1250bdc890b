"""The wheel by itself."""

import os
import subprocess
import sys
import venv
import zipfile

import pytest
from conftest import HELPER, KERNEL, pinned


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


def test_it_is_typed_and_holds_no_tests(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert {"warplink/py.typed", "warplink.pth"} <= set(names)
    assert all(name.startswith("warplink") and "__pycache__" not in name for name in names)
