import os
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

import warplink
import warplink.numba

KERNEL = b"""
declare i32 @twice(i32)
define void @k(i32* %p) {
  %v = load i32, i32* %p
  %r = call i32 @twice(i32 %v)
  store i32 %r, i32* %p
  ret void
}
!nvvm.annotations = !{!0}
!0 = !{void (i32*)* @k, !"kernel", i32 1}
"""
HELPER = b"define i32 @twice(i32 %x) {\n  %r = mul i32 %x, 2\n  ret i32 %r\n}\n"


def pinned(name):
    """A path that `cargo xtask test-python` provides."""
    path = os.environ.get(f"WARPLINK_TEST_{name}")
    if path and Path(path).exists():
        return path
    reason = f"the {name.lower()} of `cargo xtask test-python` is missing"
    if os.environ.get("CI"):
        pytest.fail(f"a test cannot skip in CI: {reason}")
    pytest.skip(reason)


def descendants(pid=None):
    """The processes below this one that have not ended, as {id: command line}."""
    found = {}
    for path in Path("/proc").glob("[0-9]*"):
        try:
            state, parent = (path / "stat").read_text().rpartition(")")[2].split()[:2]
            if int(parent) == (pid or os.getpid()) and state != "Z":
                found[int(path.name)] = (path / "cmdline").read_text()
                found.update(descendants(int(path.name)))
        except OSError:
            continue
    return found


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def interrupt(call, once_running):
    """Interrupts the call when a process with this text has started, and sees all of them end."""
    seen = {}

    def press():
        try:
            wait_until(lambda: any(once_running in line for line in descendants().values()))
            seen.update(descendants())
        finally:
            os.kill(os.getpid(), signal.SIGINT)

    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    with pytest.raises(KeyboardInterrupt):
        call()
    assert seen
    wait_until(lambda: not any(map(is_running, seen)))


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """Each test has a folder with an awkward name, and a cache of its own."""
    folder = tmp_path / "wärp $link (1)'s"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("WARPLINK_CACHE_DIR", str(folder / "cache"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, sys.path)))
    for name in ("WARPLINK_NUMBA", "WARPLINK_LLVM", "WARPLINK_FLAGS"):
        monkeypatch.delenv(name, raising=False)
    yield folder
    warplink._server.for_builds.stop()


@pytest.fixture
def plugin():
    warplink.numba.install()
    yield
    warplink.numba.uninstall()
