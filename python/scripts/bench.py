"""Times Numba and `load_inline` with Warplink and without. Each sample is a new process."""

import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROUNDS = 5
AXPY = """
__global__ void axpy_kernel(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = 2 * x[i] + 1;
}
void axpy(tvm::ffi::TensorView x, tvm::ffi::TensorView y) {
    auto stream = cudaStream_t(TVMFFIEnvGetStream(x.device().device_type, x.device().device_id));
    int n = x.size(0);
    axpy_kernel<<<(n + 255) / 256, 256, 0, stream>>>((float*)x.data_ptr(), (float*)y.data_ptr(), n);
}
"""
Sample = dict[str, float]


def kernels() -> list[tuple[Any, tuple[Any, ...]]]:
    from numba import cuda, float32, float64, int32

    def saxpy(a: float, x: Any, y: Any) -> None:
        i = cuda.grid(1)
        if i < x.size:
            y[i] += a * x[i]

    def matmul(a: Any, b: Any, c: Any) -> None:
        left, right = cuda.shared.array((16, 16), float32), cuda.shared.array((16, 16), float32)
        (row, column), x, y = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y
        total = float32(0)
        for start in range(0, a.shape[1], 16):
            left[x, y], right[x, y] = a[row, start + y], b[start + x, column]
            cuda.syncthreads()
            for k in range(16):
                total += left[x, k] * right[k, y]
            cuda.syncthreads()
        c[row, column] = total

    normal = cuda.jit(lambda x: math.erfc(-x / math.sqrt(2)) / 2, device=True)

    def option_price(spot: Any, years: Any, price: Any) -> None:
        i = cuda.grid(1)
        spread = 0.3 * math.sqrt(years[i])
        d = (math.log(spot[i] / 100) + 0.065 * years[i]) / spread
        price[i] = spot[i] * normal(d) - 100 * math.exp(-0.02 * years[i]) * normal(d - spread)

    def mandelbrot(image: Any) -> None:
        x, y = cuda.grid(2)
        c, z, steps = complex(x / 256 - 2, y / 256 - 1), 0j, 0
        while steps < 255 and abs(z) < 2:
            z, steps = z * z + c, steps + 1
        image[y, x] = steps

    def histogram(values: Any, bins: Any) -> None:
        for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
            cuda.atomic.add(bins, min(max(int(values[i]), 0), bins.size - 1), 1)

    return [
        (cuda.jit(saxpy), (float32, float32[::1], float32[::1])),
        (cuda.jit(matmul), (float32[:, ::1],) * 3),
        (cuda.jit(option_price), (float64[::1],) * 3),
        (cuda.jit(mandelbrot), (int32[:, ::1],)),
        (cuda.jit(histogram), (float64[::1], int32[::1])),
    ]


def numba_sample() -> Sample:
    from no_gpu import jit
    from numba.cuda.cudadrv import driver, nvvm

    spent = []

    def timed(function: Callable[..., object]) -> Callable[..., object]:
        def call(*arguments: object, **options: object) -> object:
            start = time.perf_counter()
            result = function(*arguments, **options)
            spent.append(time.perf_counter() - start)
            return result

        return call

    nvvm.compile_ir, driver._Linker.complete = (
        timed(nvvm.compile_ir),
        timed(driver._Linker.complete),
    )
    marks = []
    for kernel, types in kernels():
        start = time.perf_counter()
        jit(kernel, types)
        marks.append((time.perf_counter() - start, sum(spent)))
    return {
        "first kernel, whole": marks[0][0],
        "first kernel, back end": marks[0][1],
        "next four, whole": sum(mark[0] for mark in marks[1:]),
        "next four, back end": marks[-1][1] - marks[0][1],
    }


def inline_sample(side: str) -> Sample:
    import tvm_ffi.cpp

    import warplink

    load_inline = warplink.load_inline if side == "warplink" else tvm_ffi.cpp.load_inline
    times = []
    for _ in range(11):
        start = time.perf_counter()
        load_inline("axpy", cuda_sources=AXPY, functions="axpy")
        times.append(time.perf_counter() - start)
    return {"first call": times[0], "later calls": statistics.median(times[1:])}


def sample(*arguments: str, **variables: str) -> Sample:
    command = [sys.executable, __file__, "--sample", *arguments]
    result: Sample = json.loads(subprocess.check_output(command, env={**os.environ, **variables}))
    return result


def compare(title: str, theirs: list[Sample], ours: list[Sample]) -> None:
    print(f"\n{title:26} {'without':>10} {'Warplink':>10} {'ratio':>7}")
    for name in theirs[0]:
        peer, own = (statistics.median(each[name] for each in side) for side in (theirs, ours))
        print(f"  {name:24} {peer * 1000:7.1f} ms {own * 1000:7.1f} ms {own / peer:7.3f}")


def bench_numba(scratch: Path) -> None:
    plain, cold, warm = [], [], []
    sample("numba")
    for number in range(ROUNDS):
        variables = {"WARPLINK_NUMBA": "1", "WARPLINK_CACHE_DIR": str(scratch / str(number))}
        plain.append(sample("numba"))
        cold.append(sample("numba", **variables))
        warm.append(sample("numba", **variables))
    compare("Numba, empty cache", plain, cold)
    compare("Numba, second process", plain, warm)


def bench_inline(scratch: Path) -> None:
    # tvm-ffi cannot use pip's layout of the toolkit by itself.
    home, links = next(Path(sys.prefix).glob("lib/*/site-packages/nvidia/cu13")), scratch / "lib"
    links.mkdir()
    (links / "libcudart.so").symlink_to(home / "lib/libcudart.so.13")
    variables = {
        "CUDA_HOME": str(home),
        "LIBRARY_PATH": str(links),
        "LD_LIBRARY_PATH": str(home / "lib"),
        "PATH": f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}",
        "TVM_FFI_CUDA_ARCH_LIST": "9.0",
        "TVM_FFI_CACHE_DIR": str(scratch / "tvm-ffi"),
        "WARPLINK_CACHE_DIR": str(scratch / "warplink"),
    }
    sides = ("tvm-ffi", "warplink")
    rounds = [[sample("inline", side, **variables) for side in sides] for _ in range(ROUNDS + 1)]
    compare("load_inline, warm", *([each[side] for each in rounds[1:]] for side in (0, 1)))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--sample"]:
        print(json.dumps(numba_sample() if sys.argv[2] == "numba" else inline_sample(sys.argv[3])))
    else:
        # Or the driver's own cache would answer for nvJitLink in every round but the first.
        os.environ.update(WARPLINK_NUMBA="0", CUDA_CACHE_DISABLE="1")
        for part in sys.argv[1:] or ["numba", "inline"]:
            with tempfile.TemporaryDirectory() as folder:
                {"numba": bench_numba, "inline": bench_inline}[part](Path(folder))
