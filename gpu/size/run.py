#!/usr/bin/env python3
"""Checks `shrink` on an sm_90 GPU, with the bundled programs and this machine's own PyTorch.

The installed PyTorch is only read. `run cpu` tries the script itself on a machine with no GPU.
"""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
DEVICE = sys.argv[1] if sys.argv[1:] else "cuda"
DEADLINE = time.monotonic() + float(os.environ.get("SECONDS_ALLOWED", "300"))
# The third part has no image for sm_90, before or after.
EXPECTED = "right right cudaErrorNoKernelImageForDevice caught"
failures: list[str] = []


def say(name: str, passed: bool, detail: str) -> None:
    print(f"{'ok  ' if passed else 'FAIL'} {name}: {detail}\n", end="", flush=True)
    failures.extend([] if passed else [name])


def run(*command: str | Path, **variables: str) -> str:
    done = subprocess.run(
        command,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=max(0.1, DEADLINE - time.monotonic()),
    )
    if done.returncode:
        raise RuntimeError(f"status {done.returncode}: {(done.stdout + done.stderr)[-600:]}")
    return done.stdout.strip()


def attempt(name: str, check: Callable[[], None]) -> None:
    try:
        check()
    except Exception as error:
        say(name, False, repr(error))


def shrink(old: Path, new: Path, *flags: str) -> Path:
    run(HERE / "warplink", "shrink", old, "-o", new, *(flags or ["--gpu=sm_90"]))
    return new


def start(program: Path, **variables: str) -> str:
    folders = os.pathsep.join(filter(None, [str(HERE), os.environ.get("LD_LIBRARY_PATH")]))
    opener = [HERE / "open"] if "library" in program.name else []
    return run(*opener, program, LD_LIBRARY_PATH=folders, **variables)


def carried(program: Path) -> None:
    printed = start(program)
    say(program.name, printed == EXPECTED, printed)


def original(program: Path, work: Path) -> None:
    """Eager loading meets the emptied fatbins at once."""
    native = ["--gpu=native", "--driver=native"] if DEVICE == "cuda" else ["--gpu=sm_90"]
    small = shrink(program, work / f"{program.name}-compressed", *native, "--compress")
    sizes = f"{program.stat().st_size} to {small.stat().st_size} bytes"
    for mode in ("LAZY", "EAGER"):
        before, after = (start(each, CUDA_MODULE_LOADING=mode) for each in (program, small))
        passed = before == after and (after == EXPECTED or mode == "EAGER")
        say(f"{small.name}, {mode}", passed, f"{sizes}; before: {before}; after: {after}")


def archive(work: Path) -> None:
    objects, library = HERE / "objects", work / "libparts.a"
    run("ar", "rc", library, *(objects / f"{part}.o" for part in ("first", "old", "second")))
    inputs = objects / "host.o", shrink(library, library), HERE / "libcudart.so.13"
    run("g++", "-Wl,--wrap=__cudaRegisterFatBinary", *inputs, "-o", work / "from-archive")
    carried(work / "from-archive")


def overlay(site: Path, folder: Path) -> Path:
    """Mirrors `site` with links, all but libtorch_cuda.so, whose path it returns."""
    for inner, own in ((".", "torch"), ("torch", "lib"), ("torch/lib", "libtorch_cuda.so")):
        (folder / inner).mkdir(exist_ok=True)
        for entry in (site / inner).iterdir():
            if entry.name != own:
                (folder / inner / entry.name).symlink_to(entry)
    return folder / "torch/lib/libtorch_cuda.so"


def pytorch(work: Path) -> None:
    spec = importlib.util.find_spec("torch")
    assert spec and spec.origin, "PyTorch is not installed"
    site = Path(spec.origin).parent.parent
    installed = (site / "torch/lib/libtorch_cuda.so").resolve()

    def results(gpu: str | None, workloads: int) -> dict[str, str]:
        library, variables = installed, {"CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
        if gpu:
            library, began = overlay(site, work / gpu), time.monotonic()
            shrink(installed, library, f"--gpu={gpu}")
            old, new = installed.stat().st_size, library.stat().st_size
            figures = f"{old} to {new} bytes, {new / old:.1%}, in {time.monotonic() - began:.2f} s"
            say(f"libtorch_cuda.so for {gpu}", gpu != "sm_90" or 2 * new <= old, figures)
            # The library path goes before a library's own `RUNPATH`.
            for name, first in (("PYTHONPATH", work / gpu), ("LD_LIBRARY_PATH", library.parent)):
                variables[name] = os.pathsep.join(filter(None, [str(first), os.environ.get(name)]))
        command = sys.executable, "-B", HERE / "workloads.py", DEVICE, str(workloads)
        seen = json.loads(run(*command, **variables).splitlines()[-1])
        detail = f"PyTorch {seen['version']} mapped {seen['mapped']}"
        say(f"loaded for {gpu or 'reference'}", seen["mapped"] == [str(library)], detail)
        return dict(seen["results"])

    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(results, *each) for each in ((None, 9), ("sm_90", 9), ("sm_80", 1))]
        before, after = runs[0].result(), runs[1].result()
        for name, result in after.items():
            same = result == before[name]
            detail = f"the same {result}" if same else f"{before[name]}; shrunk: {result}"
            say(name, same and not result.startswith("error"), detail)
        # If this copy could sort too, the kernels would be coming from somewhere else.
        control = runs[2].result()["sorting"]
        say("a copy for sm_80 cannot sort", "no kernel image" in control, control)


def main() -> int:
    began = time.monotonic()
    print(os.confstr("CS_GNU_LIBC_VERSION"), flush=True)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(7) as pool:
        work = Path(folder).resolve()
        pool.submit(attempt, "PyTorch", partial(pytorch, work))
        pool.submit(attempt, "from-archive", partial(archive, work))
        for program in sorted((HERE / "originals").iterdir()):
            pool.submit(attempt, program.name, partial(original, program, work))
        for program in sorted((HERE / "shrunk").iterdir(), key=lambda p: ("patched" in p.name, p)):
            pool.submit(attempt, program.name, partial(carried, program))
    print(f"{len(failures)} failed, in {time.monotonic() - began:.1f} s: {failures}")
    return int(bool(failures))


sys.exit(main())
