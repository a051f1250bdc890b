"""`BuildExtension`, through `setup.py`."""

import os
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from conftest import output_of, start_python, write

import warplink

SETUP = """
from setuptools import setup
from warplink.torch import BuildExtension, CppExtension, CUDAExtension
setup(
    name="ops",
    version="1",
    packages=["ops"],
    install_requires=["torch"],
    ext_modules=[%s],
    cmdclass={"build_ext": BuildExtension.with_options(%s)},
)
"""
LIMITED = """
#include <Python.h>
#include <c10/util/Exception.h>
#include <own.h>
int launch();
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C"};
PyMODINIT_FUNC PyInit__C() {
  TORCH_CHECK(Py_IsInitialized(), "this puts the file's name in the library");
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "value", OWN + FROM_SETUP + FOR_CXX + launch());
  PyModule_AddIntConstant(module, "api", Py_LIMITED_API);
  return module;
}
"""
KERNEL = """
#include <cassert>
__device__ int helper(int);
__global__ void k(int* p) { assert(p); *p = helper(*p); }
void unused(int* p) { k<<<1, 1>>>(p); }
int launch() { return FOR_NVCC; }
"""
HELPER = "__device__ int helper(int x) { return x + 1; }"
OPTIONS = """include_dirs=["include"], define_macros=[("FROM_SETUP", "20")], py_limited_api=True,
    extra_compile_args={"cxx": ["-DFOR_CXX=300"], "nvcc": ["-DFOR_NVCC=4000", *%r]}"""


def build_wheel(sandbox, extension, files, options=""):
    """Checks the wheel, and unpacks it into `site`."""
    write(sandbox, {"setup.py": SETUP % (extension, options), "ops/__init__.py": "", **files})
    log = output_of(start_python("setup.py", "bdist_wheel"))
    (wheel,) = sandbox.glob("dist/*.whl")
    zipfile.ZipFile(wheel).extractall("site")
    (library,) = sandbox.glob("site/ops/*.so")
    folders = [sandbox, Path(torch.__file__).parent, sys.prefix, sys.base_prefix, "warplink-build"]
    folders += [os.environ.get(name) for name in ("CUDA_HOME", "WARPLINK_CACHE_DIR")]
    folders += [Path(os.environ.get("WARPLINK_CLANG", "/no/bin/clang")).resolve().parents[1]]
    content = library.read_bytes()
    assert [
        each for each in folders if each not in (None, "/usr") and os.fsencode(each) in content
    ] == []
    report = warplink.check(wheel, gpu="sm_90")
    assert report.ok and not report.diagnostics, report
    return library, log


def evaluate(expression):
    script = (
        f"import sys, torch; sys.path.insert(0, 'site'); from ops import _C; print({expression})"
    )
    return output_of(start_python("-c", script)).splitlines()[-1]


@pytest.mark.parametrize("compiler", [None, pytest.param("nvcc", marks=pytest.mark.long)])
def test_a_wheel_has_no_path_of_this_machine(sandbox, compiler):
    kind = "CUDAExtension" if torch.version.cuda else "CppExtension"
    extension = f'{kind}("ops._C", ["src/a.cpp", "src/k.cu"], {OPTIONS % []})'
    files = {"src/a.cpp": LIMITED, "src/k.cu": KERNEL + HELPER, "include/own.h": "#define OWN 1"}
    library, log = build_wheel(sandbox, extension, files, f"compiler={compiler!r}")
    assert "compiler-fallback" not in log
    assert library.name == "_C.abi3.so" and b"libtorch_python" not in library.read_bytes()
    assert evaluate("_C.value, _C.api >> 24") == "4321 3"


@pytest.mark.long
def test_dlink_joins_device_code_across_sources(sandbox):
    sources = '["a.cpp", "k.cu", "helper.cu"]'
    extension = f'CUDAExtension("ops._C", {sources}, dlink=True, {OPTIONS % ["-rdc=true"]})'
    files = {
        "a.cpp": LIMITED,
        "k.cu": KERNEL,
        "helper.cu": HELPER,
        "include/own.h": "#define OWN 1",
    }
    library, _ = build_wheel(sandbox, extension, files, "no_python_abi_suffix=True")
    assert library.name == "_C.so" and evaluate("_C.value") == "4321"
    assert len(warplink.inspect(library).kernels) > 0


@pytest.mark.long
def test_a_wheel_with_bindings(sandbox):
    source = """#include <torch/extension.h>
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
      m.def("twice", [](at::Tensor x) { return x * 2; });
    }"""
    build_wheel(sandbox, 'CppExtension("ops._C", ["a.cpp"])', {"a.cpp": source})
    assert evaluate("_C.twice(torch.ones(1)).item()") == "2.0"
