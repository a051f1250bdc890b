#!/usr/bin/env python3
"""Checks `warplink trace` on an sm_90 GPU. `cargo xtask gpu-trace` bundles it.

`run` checks what the traces say, and `run time` what tracing costs. The traces and
reports go to the folder that RESULTS names.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
RESULTS = Path(os.environ.get("RESULTS", HERE / "results")).resolve()
WARPLINK = str(HERE / "warplink")
ROUNDS = 3
# The bundle has the shared runtimes that its libraries were linked with.
RUNTIMES = {"LD_LIBRARY_PATH": f"{HERE}:{os.environ.get('LD_LIBRARY_PATH', HERE)}"}
SCREEN = (24, 100)
MATMUL = [
    sys.executable,
    "-c",
    "import torch; a = torch.ones(1024, 1024, device='cuda'); print((a @ a).sum().item())",
]
# A module that is in no file: PTX that no driver knows, straight to the driver.
FROM_MEMORY = r"""
import ctypes
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
cuda.cuCtxSetCurrent(handle)
ptx = b".version 9.9\n.target sm_80\n.address_size 64\n.visible .entry k() { ret; }\n"
print(cuda.cuModuleLoadData(ctypes.byref(handle), ptx))
"""


@dataclass
class Traced:
    stdout: str
    records: list[dict[str, Any]]
    summary: str

    def of(self, kind: str) -> list[dict[str, Any]]:
        return [record for record in self.records if record["type"] == kind]

    def explains(self, code: str, *words: str) -> str:
        """The headline of the error with this code, which must hold all the words."""
        found = [d for d in self.of("diagnostic") if d["code"] == code]
        require(len(found) == 1 and found[0]["severity"] == "error", self.summary)
        require(all(word in json.dumps(found[0]) for word in words), self.summary)
        return f"{code}: {found[0]['message']}"

    def is_clean(self) -> str:
        lines = self.stdout.splitlines()
        require(bool(lines) and all(line.endswith(" ok") for line in lines), self.stdout)
        require(not self.of("diagnostic"), self.summary)
        return f"then {len(lines)} probes ok and no finding"


def require(holds: bool, evidence: str) -> None:
    if not holds:
        raise AssertionError(evidence)


def execute(command: list[str], folder: Path = HERE, **variables: str) -> str:
    """Runs a command that must succeed within a minute."""
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    require(done.returncode == 0, f"{command} gave {done.returncode}: {done.stderr}")
    return done.stdout


def trace(name: str, words: list[str], folder: Path = HERE, **variables: str) -> Traced:
    """`words` are the options, `--` and the command."""
    stored = RESULTS / f"{name}.jsonl"
    stdout = execute([WARPLINK, "trace", "-o", str(stored), *words], folder, **variables)
    summary = execute([WARPLINK, "trace", "--read", str(stored)])
    stored.with_suffix(".txt").write_text(f"{stdout}\n{summary}")
    records = [json.loads(line) for line in stored.read_text().splitlines()]
    return Traced(stdout, records, summary)


def opening(first: str, second: str) -> list[str]:
    return ["--", str(HERE / "main"), "global", first, second]


def one(name: str, library: str, *options: str, **variables: str) -> Traced:
    path = str(HERE / f"lib{library}.so")
    return trace(name, [*options, *opening(path, path)], **RUNTIMES, **variables)


def collision(pair: str, code: str, *words: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder, command = Path(scratch), opening("./liba.so", "./libb.so")
        for side in "ab":
            shutil.copy(HERE / f"lib{pair}-{side}.so", folder / f"lib{side}.so")
        before = trace(pair, command, folder, **RUNTIMES)
        plain = execute(command[1:], folder, **RUNTIMES)
        require(plain == before.stdout, f"tracing changed the output:\n{plain}")
        explained = before.explains(code, "liba.so", "libb.so", "isolate", *words)
        execute([WARPLINK, "isolate", "libb.so", "-o", "libb.so"], folder)
        after = trace(f"{pair}-cured", command, folder, **RUNTIMES)
        return f"{explained}; {after.is_clean()}"


def bad_image(library: str, cured: str, code: str, *words: str) -> str:
    explained = one(library, library).explains(code, f"lib{library}.so", "fill", *words)
    after = one(f"{library}-cured", cured)
    images = [module["image"] for module in after.of("module")]
    require("cubin sm_90" in images, after.summary)
    return f"{explained}; {after.is_clean()}, from cubin sm_90"


def without_cupti() -> str:
    traced = one("no-cupti", "sm80", "--no-cupti")
    require("CUPTI was turned off" in traced.summary, traced.summary)
    return traced.explains("no-kernel-image", "libsm80.so")


def jit(loading: str) -> str:
    times = []
    with tempfile.TemporaryDirectory() as cache:
        for cached in (False, True):
            name = f"jit-{loading.lower()}-{'warm' if cached else 'cold'}"
            traced = one(name, "ptx80", CUDA_CACHE_PATH=cache, CUDA_MODULE_LOADING=loading)
            own = [m for m in traced.of("module") if "libptx80" in (m["library"] or "")]
            seen = [(m["image"], m["jit_cached"], bool(m["jit_duration"])) for m in own]
            require(seen == [("PTX compute_80", cached, True)], f"{name}: {own}")
            times.append(own[0]["jit_duration"] / 1e6)
    return f"compiled in {times[0]:.1f} ms, then from the cache in {times[1]:.1f} ms"


def from_memory() -> str:
    traced = trace("memory", ["--", sys.executable, "-c", FROM_MEMORY])
    return traced.explains("driver-too-old", "cuModuleLoadData", "PTX 9.9")


def pytorch() -> str:
    traced = trace("torch", ["--", *MATMUL])
    lines, kernels = traced.summary.splitlines(), len(traced.of("kernel"))
    size = (len(lines), max(map(len, lines)))
    launches = [call for call in traced.of("call") if call["is_launch"]]
    require(traced.stdout.strip() == f"{float(1024**3)}", traced.stdout)
    require(kernels > 20_000 and bool(launches and traced.of("module")), traced.summary)
    require(size[0] <= SCREEN[0] and size[1] <= SCREEN[1], traced.summary)
    return f"{kernels} kernels in {size[0]} lines of {size[1]} columns\n{traced.summary}"


def overhead() -> str:
    commands = {"plain": MATMUL, "traced": [WARPLINK, "trace", "--", *MATMUL]}
    times: dict[str, list[float]] = {name: [] for name in commands}
    execute(commands["traced"])
    for _ in range(ROUNDS):
        for name, command in commands.items():
            start = time.monotonic()
            execute(command)
            times[name].append(time.monotonic() - start)
    (RESULTS / "times.json").write_text(json.dumps(times))
    plain, traced = (statistics.median(times[name]) for name in commands)
    evidence = (
        f"{plain:.2f} s plain, {traced:.2f} s traced: {traced / plain - 1:+.1%}, "
        f"medians of {len(times['plain'])} runs in turn"
    )
    require(traced <= 1.2 * plain, evidence)
    return evidence


def checks() -> dict[str, Callable[[], str]]:
    named: dict[str, Callable[[], str]] = {"PyTorch in one screen": pytorch}
    for build in ("12-static", "12-shared", "13-static", "13-shared"):
        named[f"common.cu, CUDA {build}"] = partial(
            collision, f"common{build}", "crossing-registration", "common.cu", "own_b"
        )
    for build in ("12-static", "13-static"):
        named[f"dropped launch, CUDA {build}"] = partial(
            collision, f"dropped{build}", "dropped-launch", "k_same"
        )
    for library in ("sm80", "sm80-12", "sm80-shared", "sm80-stripped", "sm80-rdc"):
        named[f"missing image, {library}"] = partial(
            bad_image, library, "sm90", "no-kernel-image", "code=sm_90"
        )
    named["too-new PTX"] = partial(bad_image, "new", "new-sm90", "driver-too-old", "PTX 9.2")
    named["too-new PTX from memory"] = from_memory
    named["missing image without CUPTI"] = without_cupti
    named["JIT, lazy"] = partial(jit, "LAZY")
    named["JIT, eager"] = partial(jit, "EAGER")
    return named


def report(name: str, check: Callable[[], str]) -> bool:
    try:
        evidence, passed = check(), True
    except (AssertionError, OSError, ValueError, subprocess.SubprocessError) as error:
        evidence, passed = str(error), False
    print(f"{'PASS' if passed else 'FAIL'} {name}: {evidence}\n", end="", flush=True)
    return passed


def main() -> int:
    RESULTS.mkdir(parents=True, exist_ok=True)
    named = {"overhead on PyTorch": overhead} if sys.argv[1:] == ["time"] else checks()
    with ThreadPoolExecutor(6) as pool:
        passed = list(pool.map(report, named, named.values()))
    print(f"{sum(passed)} passed, {len(passed) - sum(passed)} failed")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
