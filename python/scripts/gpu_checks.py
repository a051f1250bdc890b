"""Runs each test of `tests/test_gpu.py` in a process of its own, all at once. None may skip."""

import importlib.metadata
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TESTS = Path(__file__).parent / "tests" / "test_gpu.py"
DEADLINE = float(os.environ["STARTED"]) + 90
PACKAGES = ("numba-cuda", "numba", "numpy", "cuda-core", "cuda-bindings", "apache-tvm-ffi", "torch")


def run(name: str) -> tuple[str, str]:
    command = [sys.executable, "-m", "pytest", f"{TESTS}::{name}", "-q", "-s", "--tb=long"]
    command += ["-p", "no:cacheprovider", f"--basetemp={Path.cwd() / name}"]
    variables = {**os.environ, "WARPLINK_TEST_GPU": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    start = time.time()
    try:
        done = subprocess.run(command, capture_output=True, env=variables, timeout=DEADLINE - start)
        passed, log = done.returncode == 0, done.stdout + done.stderr
    except subprocess.TimeoutExpired as late:
        passed, log = False, (late.stdout or b"") + b"\nout of time"
    line = f"{'PASS' if passed else 'FAIL'} {name} ({time.time() - start:.0f} s)"
    print(line)
    return line, log.decode(errors="replace")


def main() -> int:
    installed = {each.name: each.version for each in [*importlib.metadata.distributions()][::-1]}
    versions = ", ".join(f"{name} {installed.get(name)}" for name in PACKAGES)
    print(versions)
    names = re.findall(r"^def (test_\w+)", TESTS.read_text(), re.MULTILINE)
    with ThreadPoolExecutor(len(names)) as pool:
        results = list(pool.map(run, names))
    logs = [versions, *(f"==== {line}\n{log}" for line, log in results)]
    Path(os.environ["RESULTS"], "checks.log").write_text("\n".join(logs))
    return any(line.startswith("FAIL") for line, _ in results)


if __name__ == "__main__":
    sys.exit(main())
