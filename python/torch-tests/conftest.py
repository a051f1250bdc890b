"""The tests of `warplink.torch`. They run in an environment of their own, which has PyTorch."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

import warplink.torch


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests that take minutes")
    parser.addoption(
        "--loader",
        choices=["warplink", "pytorch"],
        default="warplink",
        help="with `pytorch`, run the tests of the interface on PyTorch's own loader",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "long: compiles PyTorch's headers once more")
    config.addinivalue_line("markers", "gpu: needs a GPU")
    # A source that goes to another compiler unnoticed would hide a fault behind a slow build.
    config.addinivalue_line("filterwarnings", "error::warplink.Warning")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if config.getoption("loader") == "pytorch" and "loader" not in item.fixturenames:
            return False
        return config.getoption("long") or not item.get_closest_marker("long")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
    for item in items:
        if item.get_closest_marker("gpu") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="PyTorch sees no GPU"))


@pytest.fixture(scope="session", autouse=True)
def caches(request, tmp_path_factory):
    """All tests share the precompiled headers. WARPLINK_TEST_CACHE keeps them for another run."""
    folder = tmp_path_factory.mktemp("caches")
    os.environ["WARPLINK_CACHE_DIR"] = os.environ.get("WARPLINK_TEST_CACHE", str(folder / "ours"))
    os.environ["TORCH_EXTENSIONS_DIR"] = str(folder / "pytorch")
    os.environ.pop("WARPLINK_TORCH", None)
    # PyTorch's loader asks for `libcudart.so`, a link that pip's toolkit lacks.
    for runtime in Path(cpp_extension.CUDA_HOME or folder).glob("lib/libcudart.so.??"):
        if request.config.getoption("loader") == "pytorch":
            (folder / "libcudart.so").symlink_to(runtime)
            os.environ["LIBRARY_PATH"] = str(folder)
    if not torch.cuda.is_available():
        os.environ["TORCH_CUDA_ARCH_LIST"] = "9.0"


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def loader(request):
    return cpp_extension if request.config.getoption("loader") == "pytorch" else warplink.torch


@pytest.fixture
def salt():
    """A number for a source, so that no earlier run has compiled it."""
    return int.from_bytes(os.urandom(3), "big")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def steps_run(log):
    """The names of the steps that a verbose build did not find in the cache."""
    lines = [line.split(": ") for line in log.splitlines() if line.startswith("warplink: ")]
    return [line[1] for line in lines if len(line) > 2 and " s, since " in line[2]]


def value_of(name, sources, **options):
    """Builds sources that need no bindings, and calls their `extern "C" int value()`."""
    return ctypes.CDLL(
        warplink.torch.load(name, sources, is_python_module=False, **options)
    ).value()


def start_python(*arguments, **variables):
    return subprocess.Popen(
        [sys.executable, *arguments],
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output_of(process):
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return output
