"""Times `warplink build` against tvm-ffi's `load_inline`. `cargo xtask bench-build` runs it.

Each time is wall seconds from source text to a loaded module, or for NVRTC to a cubin. The two
take turns within a round, and a ratio is the median of the rounds' ratios.
"""

import ctypes
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tvm_ffi
import tvm_ffi.cpp
from tvm_ffi import libinfo

ROUNDS = 5
HITS = 20
SOURCE = Path(__file__).with_name("axpy.cu").read_text()
KERNEL = next(line for line in SOURCE.splitlines() if line.startswith("__global__"))
VERSIONS = itertools.count(2)


def edited(text: str, version: int) -> str:
    """Changes both the kernel and the host code."""
    return text.replace("+1.0f", f"+{version}.0f").replace("return 1;", f"return {version};")


def prepare_peer(scratch: Path) -> None:
    """tvm-ffi cannot use pip's toolkit as it is, or choose a target with no GPU."""
    toolkit, home = Path(os.environ["CUDA_HOME"]), scratch / "cuda"
    (home / "lib64").mkdir(parents=True)
    for part in toolkit.iterdir():
        (home / part.name).symlink_to(part)
    runtime = toolkit / "lib/libcudart.so.13"
    (home / "lib64/libcudart.so").symlink_to(runtime)
    ctypes.CDLL(str(runtime))
    ninja = Path(tvm_ffi.__file__).parent.with_name("bin")
    os.environ["PATH"] = f"{ninja}{os.pathsep}{os.environ['PATH']}"
    os.environ.update(CUDA_HOME=str(home), TVM_FFI_CUDA_ARCH_LIST="9.0")


def peer(version: int) -> None:
    module = tvm_ffi.cpp.load_inline("axpy", cuda_sources=edited(SOURCE, version))
    assert module.ver() == version


def warplink(folder: Path, cache: str, *arguments: str) -> list[str]:
    """Gives the names of the steps that ran."""
    command = [sys.argv[1], "build", "--std=c++20", "--message-format=json", *arguments]
    environment = os.environ | {"WARPLINK_CACHE_DIR": str(folder / cache)}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    records = map(json.loads, done.stdout.splitlines())
    return [record["name"] for record in records if record.get("cached") is False]


def library(folder: Path, cache: str, version: int, *arguments: str) -> list[str]:
    (folder / "axpy.cu").write_text(edited(SOURCE, version))
    output = folder / f"{next(VERSIONS)}.so"
    headers = [f"-I{libinfo.find_include_path()}", f"-I{libinfo.find_dlpack_include_path()}"]
    linked = [f"-L{Path(libinfo.find_libtvm_ffi()).parent}", "-ltvm_ffi"]
    steps = warplink(folder, cache, "axpy.cu", *headers, *linked, *arguments, f"-o{output}")
    assert tvm_ffi.load_module(str(output)).ver() == version
    return steps


def kernel(folder: Path, version: int) -> None:
    (folder / "kernel.cu").write_text(edited(KERNEL, version))
    assert warplink(folder, f"nvrtc{version}", "kernel.cu", "--compiler=nvrtc", "-okernel.cubin")


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def one_round(folder: Path, number: int) -> dict[str, tuple[float, float]]:
    """Gives the peer's and Warplink's time for each case."""
    first, second, cache = next(VERSIONS), next(VERSIONS), f"nvcc{number}"
    os.environ["TVM_FFI_CACHE_DIR"] = str(folder / f"peer{number}")
    builds = [partial(peer, first), partial(library, folder, cache, first)]
    turn = -1 if number % 2 else 1
    theirs, ours = [seconds(build) for build in builds[::turn]][::turn]
    hits = [statistics.median(seconds(build) for _ in range(HITS)) for build in builds]
    with_clang = partial(library, folder, "clang", second, "--compiler=clang")
    return {
        "cold, nvcc": (theirs, ours),
        "an edit, clang": (seconds(partial(peer, second)), seconds(with_clang)),
        "cold, the kernel alone, NVRTC": (theirs, seconds(partial(kernel, folder, first))),
        "a cache hit": (hits[0], hits[1]),
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, cases = Path(scratch), defaultdict(list)
        prepare_peer(folder)
        precompiling = seconds(partial(library, folder, "clang", 1, "--compiler=clang"))
        for number in range(ROUNDS):
            for name, times in one_round(folder, number).items():
                cases[name].append(times)
        for value in range(2):
            (folder / "host.cpp").write_text(f"int host() {{ return {value}; }}")
            after_edit = library(folder, "mixed", 1, "host.cpp")

    print("| Case | tvm-ffi, s | Warplink, s | Times as fast | Range |\n|---|---|---|---|---|")
    medians = {}
    for name, pairs in cases.items():
        theirs, ours = (statistics.median(times) for times in zip(*pairs, strict=True))
        ratios = [one / other for one, other in pairs]
        spread = f"{statistics.median(ratios):.2f} | {min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name} | {theirs:.4f} | {ours:.4f} | {spread} |")
        medians[name] = ours
    print(f"a cache hit takes {medians['a cache hit'] / medians['cold, nvcc']:.2%} of a cold build")
    print(f"clang's first build, which precompiles the headers, takes {precompiling:.2f} s")
    print(f"an edit to a .cpp beside the .cu runs: {', '.join(after_edit)}")


if __name__ == "__main__":
    main()
