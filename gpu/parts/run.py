"""Checks merged cubins on a GPU, and times assembling in parts against ptxas and nvcc.

Run it in the folder that `cargo xtask gpu-parts` makes, with any of `gpu`, `cold`, `edit` and
`cliffs`. It needs a toolkit in CUDA_HOME or /usr/local/cuda, and a clang and an LLVM that
Warplink finds.
"""

import math
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
CUDA = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
WARPLINK, NVCC, PTXAS = HERE / "warplink", CUDA / "bin/nvcc", CUDA / "bin/ptxas"
CORES = len(os.sched_getaffinity(0))
CLANG = "--compiler clang --arch sm_90"


def run(program: Path | str, line: str, check: bool = True) -> str:
    words = [str(program), *line.split()]
    ran = subprocess.run(words, capture_output=True, text=True, check=False)
    if check and ran.returncode:
        sys.exit(f"{words} failed:\n{ran.stdout}{ran.stderr}")
    return ran.stdout if check else ran.stdout + ran.stderr


def cpu_time() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(program: Path, line: str, clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    run(program, line)
    return clock() - start


def cold(line: str) -> float:
    shutil.rmtree("cache", ignore_errors=True)
    return timed(WARPLINK, line)


def row(case: str, ours: float, peer: str, theirs: float) -> None:
    print(f"| {case} | {ours:.3f} | {peer}: {theirs:.3f} | {theirs / ours:.2f} |", flush=True)


def link_program(name: str) -> None:
    run(NVCC, f"-arch=sm_90 -L{CUDA / 'lib'} {name}.o -o {name}")


def check_features() -> bool:
    run(NVCC, f"-arch=sm_90 -L{CUDA / 'lib'} check.cu -o check")
    run(NVCC, "-arch=sm_90 -ptx -lineinfo features.cu")
    outputs = []
    for flag in ["--no-split", "--split-finely"]:
        log = run(WARPLINK, f"link features.ptx {flag} --time -o {flag[2:]}.cubin", check=False)
        outputs.append(run("./check", f"{flag[2:]}.cubin", check=False))
        print(flag, outputs[-1].split("\n"), "(fell back)" if "assembled whole" in log else "")
    source = Path("features.cu").read_text().splitlines()
    line = next(n for n, text in enumerate(source, 1) if "The line that faults" in text)
    report = run("compute-sanitizer", "./check split-finely.cubin fault", check=False)
    print(*[text for text in report.splitlines() if "features.cu" in text][:2], sep="\n")
    names_line = f"features.cu:{line}" in report and "store_far_away" in report
    is_merged = "assembled whole" not in log
    return is_merged and names_line and outputs[0] == outputs[1] and "are right" in outputs[0]


def check_programs() -> bool:
    """Builds two programs with nvcc alone, and through Warplink with nvcc and with clang."""

    def build(task: tuple[str, str]) -> None:
        name, way = task
        if way == "alone":
            run(NVCC, f"-arch=sm_90 -O3 -c {name}.cu -o {name}.{way}.o")
        else:
            run(WARPLINK, f"build {name}.cu --compiler {way} --arch sm_90 -o {name}.{way}.o")
        link_program(f"{name}.{way}")

    ways = ["alone", "nvcc", "clang"]
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(build, [(name, way) for name in ["templates", "thrust"] for way in ways]))
    thrust = [run(f"./thrust.{way}", "") for way in ways]
    is_right = len(set(thrust)) == 1 and len(thrust[0].splitlines()) == 8
    print("Thrust gives the same results:", is_right)
    alone, *others = [
        [line.split() for line in run(f"./templates.{way}", "").splitlines()] for way in ways
    ]
    for way, lines in zip(ways[1:], others, strict=True):
        pairs = list(zip(alone, lines, strict=True))
        wrong = [one[0] for one, other in pairs if one[:2] != other[:2]]
        ratios = sorted((float(other[2]) / float(one[2]), one[0]) for one, other in pairs)
        mean = math.exp(statistics.mean(math.log(ratio) for ratio, _ in ratios))
        print(f"{len(pairs)} kernels through {way}: other results {wrong}; time against nvcc's")
        print(f"    {mean:.3f} in geometric mean; best {ratios[:3]}; worst {ratios[-8:]}")
        is_right &= not wrong
    return is_right


def gpu() -> None:
    if not all([check_features(), check_programs()]):
        sys.exit("FAILED")


def cold_builds() -> None:
    ours = statistics.median(cold("link many.ptx -o many.cubin") for _ in range(3))
    for flag in ["", f"--split-compile={CORES}"]:
        theirs = timed(PTXAS, f"-arch=sm_90 {flag} many.ptx -o many.cubin")
        row("`many`'s PTX to a cubin, cold", ours, f"ptxas {flag}", theirs)
    ours = statistics.median(cold(f"build templates.cu {CLANG} -o cold.o") for _ in range(3))
    theirs = timed(NVCC, "-arch=sm_90 -O3 -c templates.cu -o cold.o")
    row("200 template kernels to an object, cold", ours, "nvcc", theirs)


def edited_builds() -> None:
    original, times = Path("templates.cu").read_text(), []
    Path("edited.cu").write_text(original)
    run(WARPLINK, f"build edited.cu {CLANG} -o edited.o")
    for name in ["product", "stencil", "largest", "sum", "sorted"]:
        text = original.replace(f"RUN({name}, float, 8, 10)", f"RUN({name}, float, 8, 11)")
        Path("edited.cu").write_text(text)
        times.append(timed(WARPLINK, f"build edited.cu {CLANG} -o edited.o"))
    theirs = timed(NVCC, "-arch=sm_90 -O3 -c edited.cu -o edited.o")
    row("200 template kernels to an object, one edited", statistics.median(times), "nvcc", theirs)


def kernels(count: int, body: str) -> str:
    each = (
        f"define ptx_kernel void @k{n}(ptr %p) {{\n{body}\nret void\n}}\n" for n in range(count)
    )
    return 'target triple = "nvptx64-nvidia-cuda"\n' + "".join(each)


def cliffs() -> None:
    """Programs that are cheap as a whole, and costly if each kernel is compiled by itself."""
    steps = [f"%x{n + 1} = {['fadd', 'fmul'][n % 2]} float %x{n}, {n + 2}.0" for n in range(1500)]
    helper = "define float @h(float %x0) noinline {\n" + "\n".join(steps) + "\nret float %x1500\n}"
    words = ", ".join(f"i32 {n * 2654435761 % 99991}" for n in range(2500))
    table = f"@table = internal unnamed_addr constant [2500 x i32] [{words}]"
    call = "%a = load float, ptr %p\n%b = call float @h(float %a)\nstore float %b, ptr %p"
    look_up = "%i = load i64, ptr %p\n%at = getelementptr i32, ptr @table, i64 %i\n"
    look_up += "%v = load i32, ptr %at\nstore i32 %v, ptr %p"
    for case, text in [
        ("200 kernels that share a function", kernels(200, call) + helper),
        ("500 kernels that share a table", kernels(500, look_up) + table),
        ("1,000 tiny kernels", kernels(1000, "store i32 1, ptr %p")),
    ]:
        Path("cliff.ll").write_text(text)
        for kind in ["ptx", "cubin"]:
            rounds = []
            for _ in range(5 if kind == "ptx" else 1):
                for flag in ["", "--no-split"]:
                    shutil.rmtree("cache", ignore_errors=True)
                    line = f"link cliff.ll --arch sm_90 {flag} -o cliff.{kind}"
                    rounds.append(timed(WARPLINK, line, cpu_time))
            ours, theirs = (statistics.median(rounds[turn::2]) for turn in range(2))
            row(f"{case}, to {kind}, CPU time", ours, "`--no-split`", theirs)


def main() -> None:
    modes = {"gpu": gpu, "cold": cold_builds, "edit": edited_builds, "cliffs": cliffs}
    with tempfile.TemporaryDirectory() as folder:
        for source in [*HERE.glob("*.cu"), HERE / "many.ptx"]:
            shutil.copy(source, folder)
        os.chdir(folder)
        os.environ.update(WARPLINK_CACHE_DIR=f"{folder}/cache", CUDA_HOME=str(CUDA))
        print(
            f"{CORES} cores\n\n| Case | Warplink, s | Peer, s | Times as fast |\n|---|---|---|---|"
        )
        for mode in sys.argv[1:]:
            modes[mode]()


main()
