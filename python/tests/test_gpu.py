"""What needs a GPU. With WARPLINK_TEST_GPU set, none of these may skip."""

import importlib
import itertools
import math
import os
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import HELPER, KERNEL
from kernels import PLANT, chain, nested_valve, valve
from numba import cuda

import warplink

IS_REQUIRED = "WARPLINK_TEST_GPU" in os.environ
need = importlib.import_module if IS_REQUIRED else pytest.importorskip
pytestmark = [
    pytest.mark.skipif(not IS_REQUIRED and not cuda.is_available(), reason="there is no GPU"),
    pytest.mark.filterwarnings("ignore:.*(Grid size|Host array)"),
]

AXPY = """
__global__ void axpy_kernel(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = FACTOR * x[i] + 1;
}
int64_t axpy(tvm::ffi::TensorView x, tvm::ffi::TensorView y) {
    auto stream = cudaStream_t(TVMFFIEnvGetStream(x.device().device_type, x.device().device_id));
    int n = x.size(0);
    axpy_kernel<<<(n + 255) / 256, 256, 0, stream>>>((float*)x.data_ptr(), (float*)y.data_ptr(), n);
    return int64_t(stream);
}
"""


def agrees_with_python(function, make_arrays):
    for lto in (True, False):
        kernel = cuda.jit(function, lineinfo=True, lto=lto)
        for word, manual, locked in itertools.product([2, 3], [0, 1, 2], [0, 1]):
            expected, actual = make_arrays(word), make_arrays(word)
            function(*expected, manual, locked)
            kernel[1, 1](*actual, np.int32(manual), np.int32(locked))
            assert actual[1].tobytes() == expected[1].tobytes()
        assert ".loc" in next(iter(kernel.inspect_asm().values()))
    assert warplink.numba.statistics().linked >= 2


def test_the_line_info_kernel(plugin):
    agrees_with_python(valve, lambda word: (np.array([word], np.uint64), np.full(4, -1.0)))


def test_the_kernel_over_nested_records(plugin):
    def make_arrays(word):
        status, out = np.zeros(1, PLANT), np.zeros(4, PLANT)
        status["state"]["word"], out["target"]["high"] = word, -1
        return status, out

    agrees_with_python(nested_valve, make_arrays)


def test_chains_of_debug_and_plain_functions(plugin):
    for *levels, lto in itertools.product([False, True], repeat=4):
        out = np.zeros(1)
        chain(*levels, lto=lto)[1, 1](out, 4.0)
        assert out[0] == 13, (levels, lto)


def test_a_debug_kernel_raises_from_a_device_function(plugin):
    def leaf(x):
        if x < 0:
            raise ValueError("negative")
        return math.sqrt(x)

    device_leaf = cuda.jit(leaf, device=True, debug=True, opt=False)

    def root(x):
        if x[0] == 0:
            raise ValueError("zero")
        x[0] = device_leaf(x[0])

    for lto in (False, True):
        kernel = cuda.jit(root, debug=True, opt=False, lto=lto)
        values = np.array([9.0])
        kernel[1, 1](values)
        assert values[0] == 3
        with pytest.raises(ValueError, match="zero"):
            kernel[1, 1](0 * values)
        # Numba knows the class and message of the kernel's own exceptions only.
        with pytest.raises((ValueError, SystemError)):
            kernel[1, 1](-values)


def test_a_remainder_is_exact(plugin):
    values = np.array([1e10, 3], np.float32)
    cuda.jit(lambda x: x.fill(x[0] % x[1]))[1, 1](values)
    assert values[0] == 1


def modules():
    major, minor = cuda.get_current_device().compute_capability
    for emit in ("ptx", "cubin", "fatbin"):
        yield warplink.link(KERNEL, HELPER, emit=emit, backend="nvvm", arch=f"{major}.{minor}")
    yield warplink.build(b'extern "C" __global__ void k(int* p) { *p *= 2; }', emit="cubin")


def test_results_load_in_cupy():
    cupy = need("cupy")
    for number, module in enumerate(modules()):
        values = cupy.array([21], dtype="int32")
        module.to_cupy().get_function("k")((1,), (1,), (values,))
        Path(f"{number}.{module.kind}").write_bytes(module.code)
        raw = cupy.RawModule(path=f"{number}.{module.kind}")
        raw.get_function("k")((1,), (1,), (values,))
        assert values.tolist() == [84]


def test_results_load_in_cuda_core():
    core = need("cuda.core")
    device = core.Device()
    device.set_current()
    stream = device.create_stream()
    for module in modules():
        values = cuda.to_device(np.array([21], np.int32))
        cuda.synchronize()
        address = values.__cuda_array_interface__["data"][0]
        kernel = module.to_cuda_core().get_kernel("k")
        core.launch(stream, core.LaunchConfig(grid=1, block=1), kernel, int(address))
        stream.sync()
        assert values.copy_to_host().tolist() == [42]


def test_load_inline_on_pytorch_tensors_and_the_current_stream():
    torch = need("torch")
    x = torch.arange(1000.0, device="cuda")
    y, stream = torch.empty_like(x), torch.cuda.Stream()
    torch.cuda.synchronize()
    for factor in (2, 5):
        Path("factor.h").write_text(f"#define FACTOR {factor}\n")
        sources = ['#include "factor.h"', AXPY]
        options = {"cuda_sources": sources, "functions": "axpy", "extra_include_paths": ["."]}
        module = warplink.load_inline("axpy", **options)
        with torch.cuda.stream(stream):
            assert module.axpy(x, y) == stream.cuda_stream != 0
        stream.synchronize()
        assert torch.equal(y, factor * x + 1)
    start = time.perf_counter()
    warplink.load_inline("axpy", **options)
    print(f"a warm load_inline took {time.perf_counter() - start:.3f} s")


def test_an_embedded_cubin_runs():
    torch = need("torch")
    source = """
        #include <tvm/ffi/extra/cuda/cubin_launcher.h>
        TVM_FFI_EMBED_CUBIN(mine);
        void twice(tvm::ffi::TensorView x) {
            static auto kernel = TVM_FFI_EMBED_CUBIN_GET_KERNEL(mine, "k");
            void* data = x.data_ptr();
            void* arguments[] = {&data};
            kernel.Launch(arguments, tvm::ffi::dim3(1), tvm::ffi::dim3(1), nullptr);
        }"""
    cubin = warplink.link(KERNEL, HELPER, emit="cubin", backend="nvvm", arch="native").code
    module = warplink.load_inline(
        "e", cuda_sources=source, functions="twice", embed_cubin={"mine": cubin}
    )
    values = torch.tensor([21], dtype=torch.int32, device="cuda")
    module.twice(values)
    assert values.tolist() == [42]
