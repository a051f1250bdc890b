"""Kernels in an extension. With `--loader=pytorch` these run on PyTorch's own loader."""

import ctypes

import pytest
import torch

import warplink.torch

pytestmark = pytest.mark.gpu

DECLARATIONS = """
#include <cublas_v2.h>
torch::Tensor affine(torch::Tensor x, double scale);
int64_t stream_of_launch();
void launch_badly();

int blas_major() {
  int major = 0;
  cublasGetProperty(MAJOR_VERSION, &major);
  return major;
}

using namespace torch::autograd;
struct Triple : Function<Triple> {
  static torch::Tensor forward(AutogradContext*, torch::Tensor x) { return affine(x, 3); }
  static tensor_list backward(AutogradContext*, tensor_list outer) {
    return {affine(outer[0], 3) - 1};
  }
};
torch::Tensor triple(torch::Tensor x) { return Triple::apply(x); }

TORCH_LIBRARY(on_gpu, m) { m.def("affine(Tensor x, float scale) -> Tensor"); }
TORCH_LIBRARY_IMPL(on_gpu, CUDA, m) { m.impl("affine", &affine); }
"""
KERNELS = """
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAException.h>

template <class T> __global__ void affine_kernel(const T* x, T* y, T scale, int64_t n) {
  int64_t i = blockIdx.x * int64_t(blockDim.x) + threadIdx.x;
  if (i < n) y[i] = x[i] < T(-100) ? x[i] : T(x[i] * scale + T(1));
}

torch::Tensor affine(torch::Tensor x, double scale) {
  TORCH_CHECK_VALUE(x.is_cuda(), "x is on the wrong device");
  x = x.contiguous();
  auto y = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "affine", [&] {
    affine_kernel<scalar_t><<<(x.numel() + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.const_data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), scalar_t(scale), x.numel());
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return y;
}

int64_t stream_of_launch() { return int64_t(at::cuda::getCurrentCUDAStream().stream()); }

void launch_badly() {
  affine_kernel<float><<<1, 4096>>>(nullptr, nullptr, 0, 0);
  C10_CUDA_KERNEL_LAUNCH_CHECK();
}
"""
FUNCTIONS = ["affine", "stream_of_launch", "launch_badly", "blas_major", "triple"]


@pytest.fixture(scope="module")
def ops(loader):
    module = loader.load_inline("on_gpu", DECLARATIONS, KERNELS, functions=FUNCTIONS)
    torch.library.register_fake("on_gpu::affine", lambda x, scale: x.new_empty(x.shape))
    return module


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_results(ops, dtype):
    x = torch.randn(1000, 33, device="cuda").to(dtype)
    assert torch.equal(ops.affine(x, 2), x * 2 + 1)


def test_the_kernel_runs_on_the_current_stream(ops):
    x, stream, graph = torch.zeros(99, device="cuda"), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    ops.affine(x, 2)
    with torch.cuda.stream(stream):
        assert ops.stream_of_launch() == stream.cuda_stream != 0
    # A graph holds only what was launched on the stream that it captured.
    with torch.cuda.graph(graph):
        y = ops.affine(x, 2)
    x.fill_(5)
    graph.replay()
    assert y.tolist() == [11] * 99


def test_exceptions(ops):
    with pytest.raises(ValueError, match="wrong device"):
        ops.affine(torch.ones(1), 2)
    with pytest.raises(NotImplementedError, match="not implemented for 'Int'"):
        ops.affine(torch.ones(1, dtype=torch.int32, device="cuda"), 2)
    with pytest.raises(RuntimeError, match="CUDA error: invalid"):
        ops.launch_badly()
    assert ops.affine(torch.ones(1, device="cuda"), 2).item() == 3


def test_an_autograd_function(ops):
    x = torch.randn(7, dtype=torch.double, device="cuda", requires_grad=True)
    assert torch.autograd.gradcheck(ops.triple, [x])


def test_a_library_that_pytorch_has_loaded_needs_no_flag(ops):
    assert ops.blas_major() == int(torch.version.cuda.split(".")[0])


def test_torch_compile_of_a_registered_operator(ops):
    compiled = torch.compile(lambda x: torch.ops.on_gpu.affine(x.sin(), 2).relu(), fullgraph=True)
    x = torch.randn(100, device="cuda")
    torch.testing.assert_close(compiled(x), (x.sin() * 2 + 1).relu())


def test_cudnn_links_by_its_name():
    """PyTorch's loader does not find the cuDNN of pip's wheels."""
    source = """extern "C" unsigned long cudnnGetVersion();
    extern "C" int version() { return cudnnGetVersion(); }"""
    options = {"with_cuda": True, "is_python_module": False, "no_implicit_headers": True}
    path = warplink.torch.load_inline("cudnn", source, extra_ldflags=["-lcudnn"], **options)
    assert ctypes.CDLL(path).version() == torch.backends.cudnn.version()
