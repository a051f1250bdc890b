"""torch_bench.py [ROUNDS]: times `load_inline` of Warplink and of PyTorch, which take turns.

Each round starts with empty caches. A time is that of the call alone, in a new process.
"""

import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIDES = ("torch.utils.cpp_extension", "warplink.torch")
KERNEL = """
__global__ void scale_kernel(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] * FACTOR;
}
torch::Tensor scale(torch::Tensor x) {
  if (!x.is_cuda()) return x * FACTOR;
  auto y = torch::empty_like(x);
  int n = x.numel();
  scale_kernel<<<(n + 255) / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>(), n);
  return y;
}
"""
# In the order in which they run: the title, the extension's name, and the factor in its kernel.
CASES = [
    ("The first build ever", "first", 2),
    ("Nothing changed, in a new process", "first", 2),
    ("One kernel edited", "first", 3),
    ("A new extension, with the headers cached", "second", 4),
]


def cpu_seconds() -> float:
    users = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    return sum(sum(resource.getrusage(who)[:2]) for who in users)


def measure(side: str, name: str, factor: str) -> tuple[float, float]:
    """Wall and CPU seconds."""
    import torch

    from warplink._server import for_builds

    load_inline = importlib.import_module(side).load_inline
    declaration, kernel = "torch::Tensor scale(torch::Tensor x);", KERNEL.replace("FACTOR", factor)
    wall, cpu = time.perf_counter(), cpu_seconds()
    module = load_inline(name, declaration, kernel, functions="scale")
    wall = time.perf_counter() - wall
    # A child's time counts only once it has ended.
    for_builds.stop()
    cpu = cpu_seconds() - cpu
    assert module.scale(torch.ones(1)).item() == int(factor)
    return wall, cpu


def one_round(scratch: Path) -> list[list[list[float]]]:
    # PyTorch's loader asks for `libcudart.so`, a link that pip's toolkit lacks.
    for runtime in Path(os.environ["CUDA_HOME"]).glob("lib/libcudart.so.??"):
        (scratch / "libcudart.so").symlink_to(runtime)
    variables = {
        **os.environ,
        "LIBRARY_PATH": str(scratch),
        "TORCH_CUDA_ARCH_LIST": "9.0+PTX",
        "TORCH_EXTENSIONS_DIR": str(scratch / "pytorch"),
        "WARPLINK_CACHE_DIR": str(scratch / "warplink"),
        "WARPLINK_TORCH": "0",
    }

    def sample(side: str, name: str, factor: int) -> list[float]:
        command = [sys.executable, __file__, "--sample", side, name, str(factor)]
        return list(json.loads(subprocess.check_output(command, env=variables)))

    return [[sample(side, name, factor) for side in SIDES] for _, name, factor in CASES]


def main(count: int) -> None:
    rounds = []
    for _ in range(count):
        with tempfile.TemporaryDirectory() as folder:
            rounds.append(one_round(Path(folder)))
    print("| Case | PyTorch, s (CPU s) | Warplink, s (CPU s) | Times as fast (by CPU time) |")
    print("|---|---|---|---|")
    for index, (title, _, _) in enumerate(CASES):
        theirs, ours = (
            [statistics.median(each[index][side][clock] for each in rounds) for clock in (0, 1)]
            for side in (0, 1)
        )
        ratios = [slow / quick for slow, quick in zip(theirs, ours, strict=True)]
        cells = [f"{wall:.3g} ({cpu:.3g})" for wall, cpu in (theirs, ours, ratios)]
        print(f"| {title} | {' | '.join(cells)} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--sample"]:
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 3)
