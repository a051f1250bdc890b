"""Times the kernels of `torch_kernels.cu` as Warplink builds them with clang, and as PyTorch's
loader does with nvcc."""

import ctypes
import re
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch.utils import cpp_extension

import warplink.torch

SOURCE = Path(__file__).with_suffix(".cu")
KERNELS = re.findall(r"^LAUNCHER\((\w+)", SOURCE.read_text(), re.MULTILINE)
FLAGS = {"default": [], "fast_math": ["--use_fast_math"]}
LIMIT = 1.03


def build(mode: str, is_ours: bool) -> Any:
    options: dict[str, Any] = {"extra_cuda_cflags": FLAGS[mode], "is_python_module": False}
    if is_ours:
        return ctypes.CDLL(warplink.torch.load(mode, SOURCE, compiler="clang", **options))
    return ctypes.CDLL(cpp_extension.load(mode, str(SOURCE), **options))


def milliseconds(launch: Any, x: Any, y: Any) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    pointers = [ctypes.c_void_p(each.data_ptr()) for each in (x, y)]
    launch(*pointers)
    start.record()
    for _ in range(5):
        launch(*pointers)
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end))


def compare(mode: str, libraries: list[Any]) -> bool:
    x, ratios = torch.randn(4096, 4096, device="cuda"), []
    for kernel in KERNELS:
        outputs = [torch.full_like(x, torch.nan) for _ in libraries]
        sides = [
            (each[f"launch_{kernel}"], x, y) for each, y in zip(libraries, outputs, strict=True)
        ]
        rounds = [[milliseconds(*side) for side in sides] for _ in range(30)]
        # Other processes may use the GPU, and can only make a round slower.
        ours, theirs = map(min, zip(*rounds, strict=True))
        torch.testing.assert_close(*outputs, rtol=1e-3, atol=1e-3)
        ratios.append(ours / theirs)
    mean = statistics.geometric_mean(ratios)
    each = ", ".join(f"{name} {ratio:.3f}" for name, ratio in zip(KERNELS, ratios, strict=True))
    print(f"{mode}: {mean:.3f} of nvcc's time ({each})")
    return mean <= LIMIT


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as pool:
        builds = {
            mode: [pool.submit(build, mode, side) for side in (True, False)] for mode in FLAGS
        }
    built = {mode: [each.result() for each in sides] for mode, sides in builds.items()}
    results = [compare(mode, libraries) for mode, libraries in built.items()]
    sys.exit(0 if all(results) else 1)
