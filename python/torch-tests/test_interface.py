"""What PyTorch's own tests ask of just-in-time extensions. With `--loader=pytorch` these run on its
loader, which shows that they expect the right thing."""

import inspect
import warnings
from pathlib import Path

import pytest
import torch
from conftest import write
from torch.utils import cpp_extension

import warplink
import warplink.torch

FUNCTIONS = r"""
torch::Tensor blend(torch::Tensor a, torch::Tensor b) { return a.sigmoid() * b; }
torch::Tensor fresh() { return torch::ones({1}); }
void backward(torch::Tensor loss, bool releases_lock) {
  std::optional<pybind11::gil_scoped_release> released;
  if (releases_lock) released.emplace();
  loss.backward();
}
float first(torch::Tensor a) { return *a.const_data_ptr<float>(); }
"""
COMPLAIN = r"""
void complain(int kind) {
  TORCH_WARN("a warning from C++");
  TORCH_CHECK(kind != 1, "a failed check");
  TORCH_CHECK_TYPE(kind != 2, "a wrong type");
  if (kind == 3) throw pybind11::key_error("no such key");
  if (kind == 4) {
    PyErr_SetString(PyExc_OverflowError, "set by hand");
    throw python_error();
  }
}
"""
ERRORS = [
    (1, RuntimeError, "a failed check"),
    (2, TypeError, "a wrong type"),
    (3, KeyError, "no such key"),
    (4, OverflowError, "set by hand"),
]
PROJECT = {
    "it's here/scaler.h": """// The declarations.
#pragma once
#include "torch/extension.h"
struct Scaler : torch::nn::Cloneable<Scaler> {
  explicit Scaler(int64_t size) : size(size) { reset(); }
  void reset() override {
    linear = register_module("linear", torch::nn::Linear(size, 2));
    register_buffer("offset", torch::ones({2}));
  }
  torch::Tensor forward(torch::Tensor x) { return linear(x) + named_buffers()["offset"]; }
  void grow(const std::string& name) { register_parameter(name, torch::zeros({3})); }
  int64_t size;
  torch::nn::Linear linear{nullptr};
};
torch::Tensor square(torch::Tensor x);
""",
    "square.cpp": """#include "it's here/scaler.h"
using namespace torch::autograd;
struct Square : Function<Square> {
  static torch::Tensor forward(AutogradContext* context, torch::Tensor x) {
    context->save_for_backward({x});
    return x * x;
  }
  static tensor_list backward(AutogradContext* context, tensor_list outer) {
    return {2 * context->get_saved_variables()[0] * outer[0]};
  }
};
torch::Tensor square(torch::Tensor x) { return Square::apply(x); }
""",
    "module.cpp": """#include "it's here/scaler.h"
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("square", &square);
  torch::python::bind_module<Scaler>(m, "Scaler")
      .def(py::init<int64_t>())
      .def("grow", &Scaler::grow);
}
""",
}


@pytest.fixture(scope="module")
def inline(loader):
    names = ["blend", "fresh", "backward", "first", "complain"]
    return loader.load_inline("inline", [FUNCTIONS, COMPLAIN], functions=names)


@pytest.fixture(scope="module")
def project(loader, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    write(folder, PROJECT)
    return loader.load("project", [str(folder / "square.cpp"), str(folder / "module.cpp")])


@pytest.mark.parametrize("name", ["load", "load_inline"])
def test_the_parameters_are_pytorchs(name):
    def of(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.default, each.kind) for each in parameters]

    theirs = of(cpp_extension)
    assert of(warplink.torch)[: len(theirs)] == theirs


def test_functions_are_bound_with_their_names_as_docstrings(inline):
    a, b = torch.randn(2, 3, 3)
    assert torch.equal(inline.blend(a, b), a.sigmoid() * b)
    assert inline.first(a) == a[0, 0].item()
    assert inline.__name__ == "inline"
    assert inline.blend.__doc__.splitlines()[2] == "blend"


def test_the_default_type_is_shared_with_python(inline):
    try:
        for dtype in (torch.float64, torch.float16):
            torch.set_default_dtype(dtype)
            assert inline.fresh().dtype == dtype
    finally:
        torch.set_default_dtype(torch.float32)


def test_backward_from_cpp_needs_the_interpreters_lock_released(inline):
    x = torch.ones(3, requires_grad=True)
    with pytest.raises(RuntimeError, match="holding the GIL"):
        inline.backward((x * 2).sum(), False)
    inline.backward((x * 3).sum(), True)
    assert x.grad.tolist() == [3, 3, 3]


def test_warnings_and_errors_become_pythons(inline):
    for kind, error, text in ERRORS:
        with pytest.warns(UserWarning, match="from C"), pytest.raises(error, match=text):
            inline.complain(kind)
    with warnings.catch_warnings(), pytest.raises(UserWarning, match="from C"):
        warnings.simplefilter("error")
        inline.complain(0)


def test_without_error_handling_warnings_stay_in_cpp(loader):
    module = loader.load_inline(
        "unhandled",
        COMPLAIN,
        functions={"complain": "Warns :-)"},
        with_pytorch_error_handling=False,
    )
    assert module.complain.__doc__.splitlines()[2] == "Warns :-)"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        module.complain(0)
        with pytest.raises(KeyError, match="no such key"):
            module.complain(3)
    assert caught == []


def test_an_autograd_function_from_several_files(project):
    x = torch.randn(4, dtype=torch.double, requires_grad=True)
    assert torch.autograd.gradcheck(project.square, [x])
    with pytest.raises(RuntimeError, match="functorch"):
        torch.func.vmap(project.square)(x)


def test_a_cpp_module_works_among_pythons(project):
    scaler, x = project.Scaler(3), torch.randn(5, 3)
    weights = dict(scaler.named_parameters())
    expected = torch.nn.functional.linear(x, weights["linear.weight"], weights["linear.bias"]) + 1
    model = torch.nn.Sequential(scaler, torch.nn.Identity())
    assert torch.equal(model(x), expected)
    model(x).sum().backward()
    assert weights["linear.bias"].grad.tolist() == [5, 5]
    model.double().eval()
    assert scaler.parameters()[0].dtype == torch.double and not scaler.training
    assert len(scaler.clone().buffers()) == 1
    scaler.grow("extra")
    assert list(scaler._parameters.keys()) == ["extra"]


@pytest.mark.gpu
def test_a_cpp_module_moves_to_the_gpu(project):
    scaler = project.Scaler(3)
    scaler.cuda()
    assert scaler.forward(torch.ones(1, 3, device="cuda")).is_cuda


def test_operators_are_registered_from_a_library(loader, sandbox):
    source = """
    #include <torch/library.h>
    torch::Tensor product(torch::Tensor a, torch::Tensor b) { return a * b; }
    TORCH_LIBRARY(interface, m) { m.def("product", &product); }"""
    path = loader.load_inline("operators", source, is_python_module=False, build_directory=sandbox)
    assert path == str(sandbox / "operators.so") and Path(path).is_file()
    a, b = (torch.randn(3, dtype=torch.double, requires_grad=True) for _ in range(2))
    assert torch.autograd.gradcheck(torch.ops.interface.product, [a, b])


# The tests below need none of PyTorch's headers, which keeps them quick on its loader too.
BARE_MODULE = """
#include <Python.h>
#define JOINED(a, b) a##b
#define ENTRY(name) JOINED(PyInit_, name)
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "bare"};
PyMODINIT_FUNC ENTRY(TORCH_EXTENSION_NAME)() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "value", VALUE);
  return module;
}
"""


def bare(loader, name, start, **options):
    return loader.load_inline(name, [start, BARE_MODULE], no_implicit_headers=True, **options)


def test_an_edit_loads_in_the_same_process(loader):
    values = [1, 2, 2, 3, 1]
    assert [bare(loader, "edited", f"#define VALUE {each}").value for each in values] == values


def test_there_are_no_implicit_headers_and_no_optimization(loader):
    start = "#if !defined(TORCH_CHECK) && !defined(__OPTIMIZE__)\n#define VALUE 7\n#endif"
    assert bare(loader, "plain", start).value == 7


def test_flags_are_split_and_stripped(loader, sandbox):
    write(sandbox, {"it's a folder/a.h": "#define A 1", "out/b.h": "", "out/deep/c.h": ""})
    module = bare(
        loader,
        "flags",
        '#include <a.h>\n#include "b.h"\n#include <c.h>\n#define VALUE (A + B + sizeof(C))',
        extra_cflags=["-g\n\n", "-O1 -DB=20", r"""'-DC="a b"'""", "-Ideep"],
        extra_include_paths=["  it's a folder\n", "absent"],
        build_directory=str(sandbox / "out"),
    )
    assert module.value == 25


@pytest.mark.parametrize(
    ("variable", "flags", "images"),
    [
        ("8.0 9.0+PTX", [], {"sm_80 cubin", "sm_90 cubin", "sm_90 ptx"}),
        ("Ampere+Tegra;7.5", [], {"sm_75 cubin", "sm_87 cubin"}),
        ("9.0", ["-gencode=arch=compute_80,code=sm_80"], {"sm_80 cubin"}),
    ],
)
@pytest.mark.long
def test_architectures(loader, sandbox, monkeypatch, variable, flags, images):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", variable)
    write(sandbox, {"k.cu": "__global__ void k() {}"})
    # Under a name that it has built, PyTorch's loader takes no notice of a changed variable.
    name = "_".join(sorted(images)).replace(" ", "_")
    path = loader.load(name, "k.cu", extra_cuda_cflags=flags, is_python_module=False)
    assert {f"{each.arch} {each.kind}" for each in warplink.inspect(path).images} == images


def test_bad_arguments_and_sources_raise_pytorchs_errors(loader, sandbox, monkeypatch):
    with pytest.raises(ValueError, match="functions"):
        loader.load_inline("bad_functions", "", functions=5)
    with pytest.raises(ValueError, match="mutually exclusive"):
        loader.load("bad_kind", [], is_standalone=True)
    with pytest.raises(RuntimeError, match="Error building extension 'bad_text'") as caught:
        loader.load_inline("bad_text", "int f() { return 0 }", no_implicit_headers=True)
    assert "\n" in str(caught.value) and "\\n" not in str(caught.value)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.9")
    write(sandbox, {"k.cu": ""})
    with pytest.raises(ValueError, match="Unknown CUDA arch"):
        loader.load("bad_arch", "k.cu")
