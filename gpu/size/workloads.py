"""Runs PyTorch on a device, and prints the libtorch_cuda.so that it has mapped and its results."""

import ctypes
import hashlib
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

DEVICE = sys.argv[1]
Results = Iterator[torch.Tensor]


def random(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(*shape, device=DEVICE).to(dtype)


def products() -> Results:
    for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16):
        yield random(257, 384, dtype=dtype) @ random(384, 129, dtype=dtype)
        yield torch.bmm(random(4, 64, 96, dtype=dtype), random(4, 96, 32, dtype=dtype))


def sm_90a_products() -> Results:
    """Their fatbins have both an sm_90 and an sm_90a image, of which only the second stays."""
    left, right = (random(256, 256, dtype=torch.bfloat16) for _ in range(2))
    offsets = torch.tensor([128, 256], device=DEVICE, dtype=torch.int32)
    yield torch._grouped_mm(left, torch.stack([right, left]).transpose(1, 2), offsets)
    left, right = left.to(torch.float8_e4m3fn), right.to(torch.float8_e4m3fn)
    scales = random(256, 1).abs(), random(1, 256).abs()
    yield torch._scaled_mm(left, right.t(), *scales, out_dtype=torch.bfloat16)


def convolutions() -> Results:
    for enabled in (True, False):
        with torch.backends.cudnn.flags(enabled=enabled, deterministic=True):
            yield functional.conv2d(random(4, 8, 32, 32), random(16, 8, 3, 3), padding=1)
            yield functional.conv2d(random(4, 8, 32, 32), random(8, 1, 3, 3), groups=8)
            yield functional.conv_transpose2d(random(2, 4, 9, 9), random(4, 4, 3, 3))


def attention() -> Results:
    for backend in (SDPBackend.MATH, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION):
        query, key, value = (random(2, 4, 128, 64, dtype=torch.float16) for _ in range(3))
        with sdpa_kernel(backend):
            yield functional.scaled_dot_product_attention(query, key, value, is_causal=True)


def sorting() -> Results:
    for shape in ((1_000_003,), (64, 500)):
        yield from random(*shape).sort(stable=True)
        yield from random(*shape).topk(17)
    yield (random(100_000) * 99).long().unique()


def training() -> Results:
    layers = torch.nn
    model = layers.Sequential(
        layers.Conv2d(3, 16, 3),
        layers.BatchNorm2d(16),
        layers.ReLU(),
        layers.Flatten(2),
        layers.TransformerEncoderLayer(64, 4, 128, batch_first=True),
        layers.Flatten(),
        layers.Linear(16 * 64, 10),
    ).to(DEVICE)
    for _ in range(3):
        labels = torch.arange(8, device=DEVICE)
        loss = functional.cross_entropy(model(random(8, 3, 10, 10)), labels)
        model.zero_grad()
        loss.backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.01 * parameter.grad
        yield loss
    yield from model.parameters()


def outcome(workload: Callable[[], Results]) -> str:
    torch.manual_seed(1)
    digest, count, total = hashlib.sha256(), 0, 0.0
    try:
        for result in workload():
            values = result.detach().cpu().double().contiguous()
            digest.update(ctypes.string_at(values.data_ptr(), values.nbytes))
            count, total = count + 1, total + values.abs().sum().item()
    except Exception as error:
        return f"error after {count} results: {str(error).splitlines()[0][:120]}"
    return f"{count} results, sum {total:.9g}, sha256 {digest.hexdigest()[:16]}"


torch._C._set_deterministic_algorithms(True, warn_only=False)
workloads = [sorting, products, sm_90a_products, convolutions, attention, training]
results = {each.__name__: outcome(each) for each in workloads[: int(sys.argv[2])]}
maps = Path("/proc/self/maps").read_text().splitlines()
mapped = sorted({line.split(maxsplit=5)[-1] for line in maps if line.endswith("/libtorch_cuda.so")})
print(json.dumps({"version": torch.__version__, "mapped": mapped, "results": results}))
