#!/usr/bin/env python3
"""run [SECONDS [JOB...]]: checks `warplink.torch` on a GPU. The jobs run side by side, and each
prints its result as it ends. What still runs after SECONDS, by default 900, is stopped and shown.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
START = time.monotonic()
PYTEST = [
    "-m",
    "pytest",
    "-q",
    "-p",
    "no:cacheprovider",
    "--tb=line",
    "-rfEs",
    "--disable-warnings",
]
BUILD = ["setup.py", "build_ext", "--inplace"]
# PyTorch's loader takes half a minute for each module, so the tests of the interface run in parts.
PARTS = [
    "autograd_function or cpp_module",
    "bound or default_type or backward or become",
    "registered",
]
# LLVM needs these libraries to load, and clang never calls them. Each has its symbols' prefixes.
UNUSED = {"libz3.so.4": "Z3_", "libedit.so.2": "el_|history", "libxml2.so.2": "xml"}


@dataclass
class Job:
    name: str
    folder: Path
    # Arguments for Python. Each command runs if the one before it succeeded.
    commands: list[list[str]]
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def niceness(self) -> int:
        """One long compile must never wait for a core, and many short ones may."""
        return 0 if self.name.startswith("grouped_gemm") else 7


def unpack(archive: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "--no-same-owner", "-xf", archive, "-C", folder], check=False)


def write_unused_libraries(folder: Path) -> None:
    (llvm,) = folder.glob("libLLVM.so.*")
    listing = subprocess.check_output(["nm", "-D", "--undefined-only", llvm], text=True)
    for library, prefixes in UNUSED.items():
        symbols = re.findall(rf" U ((?:{prefixes})\w*)@*(\S*)", listing)
        source = "".join(f"void {name}(void) {{ __builtin_trap(); }}\n" for name, _ in symbols)
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", library]
        versions = {version for _, version in symbols if version}
        if versions:
            names = {each: " ".join(f"{n};" for n, v in symbols if v == each) for each in versions}
            script = "".join(f"{version} {{ {listed} }};\n" for version, listed in names.items())
            (folder / "versions").write_text(script)
            command.append("-Wl,--version-script=versions")
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)


def set_up(scratch: Path) -> None:
    archives = [(each, scratch / "clang") for each in HERE.glob("clang/*")]
    archives += [(each, scratch) for each in HERE.glob("published/*")]
    archives += [(HERE / "site.tar.xz", scratch / "site")]
    with ThreadPoolExecutor(len(archives)) as pool:
        list(pool.map(lambda pair: unpack(*pair), archives))
    # Here clang and LLVM find their libraries by themselves, and no other program does.
    libraries = scratch / "clang/usr/lib/llvm-22/lib"
    for library in list(scratch.glob("clang/usr/lib/x86_64-linux-gnu/*")):
        library.replace(libraries / library.name)
    write_unused_libraries(libraries)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(
        OMP_NUM_THREADS="2",
        PYTHONPATH=str(scratch / "site"),
        PYTHONUNBUFFERED="1",
        TORCHINDUCTOR_COMPILE_THREADS="1",
        TORCH_EXTENSIONS_DIR=str(scratch / "pytorch"),
        WARPLINK_CACHE_DIR=str(scratch / "cache"),
        WARPLINK_CACHE_SIZE="20GB",
        WARPLINK_CLANG=str(scratch / "clang/usr/lib/llvm-22/bin/clang"),
        WARPLINK_TEST_CACHE=str(scratch / "cache"),
    )
    subprocess.run([os.environ["WARPLINK_CLANG"], "-dumpversion"], check=False)


def jobs(scratch: Path) -> list[Job]:
    def published(name: str, tests: list[str], **variables: str) -> Job:
        (folder,) = scratch.glob(f"{name}*")
        variables = {"WARPLINK_TORCH": "1", "TORCH_CUDA_ARCH_LIST": "9.0", **variables}
        return Job(folder.name, folder, [BUILD, [*PYTEST, *tests]], variables)

    def tests(name: str, file: str, *flags: str) -> Job:
        own = [str(HERE / "torch-tests" / file), f"--basetemp={scratch / name}", *flags]
        return Job(name, scratch, [[*PYTEST, *own]])

    return [
        Job("kernel-times", scratch, [[str(HERE / "torch_kernels.py")]]),
        tests("gpu-warplink", "test_on_gpu.py"),
        tests("gpu-pytorch", "test_on_gpu.py", "--loader=pytorch"),
        tests("interface-warplink", "test_interface.py"),
        *(
            tests(
                f"interface-pytorch-{number}",
                "test_interface.py",
                "--loader=pytorch",
                "--long",
                "-k",
                part,
            )
            for number, part in enumerate([*PARTS, f"not ({' or '.join(PARTS)})"], 1)
        ),
        # clang rejects this CUTLASS, so the build falls back to nvcc.
        published("grouped", ["grouped_gemm/ops_test.py"], GROUPED_GEMM_CUTLASS="1"),
        published("warp_rnnt", ["warp_rnnt/test.py"]),
        published("nerfacc", ["tests"]),
    ]


def run(job: Job, deadline: float) -> bool:
    for command in job.commands:
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            process = subprocess.Popen(
                ["nice", f"-n{job.niceness}", sys.executable, *command],
                cwd=job.folder,
                env={**os.environ, **job.variables},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                verdict = "FAILED" if process.wait(deadline - time.monotonic()) else "ok"
            except subprocess.TimeoutExpired:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                verdict = "OUT OF TIME"
            log.seek(0)
            lines = log.read().splitlines()
        is_build = command == BUILD
        if is_build and verdict == "ok":
            lines = [
                line[line.index("warning[") :] for line in lines if "[compiler-fallback]" in line
            ]
        shown = "".join(f"\n    {line[:200]}" for line in lines[-(30 if verdict == "ok" else 14) :])
        what = f"{job.name}, build" if is_build else job.name
        print(f"[{time.monotonic() - START:3.0f} s] {what}: {verdict}{shown}", flush=True)
        if verdict != "ok":
            return False
    return True


def main() -> int:
    deadline = START + float(sys.argv[1] if sys.argv[1:] else 900)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        set_up(Path(folder))
        chosen = [job for job in jobs(Path(folder)) if job.name in (sys.argv[2:] or [job.name])]
        with ThreadPoolExecutor(len(chosen)) as pool:
            results = list(pool.map(lambda job: run(job, deadline), chosen))
        print(f"{sum(results)} of {len(results)} jobs passed", flush=True)
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
