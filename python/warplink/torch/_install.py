"""Putting Warplink's functions in the place of PyTorch's."""

from torch.utils import cpp_extension

from . import _pytorch
from ._jit import load, load_inline
from ._request import Compiler, Request, check_compiler
from ._setuptools import BuildExtension, CppExtension, CUDAExtension

_ORIGINAL_HOME = cpp_extension.CUDA_HOME


def install(*, compiler: Compiler = None) -> None:
    """Makes `torch.utils.cpp_extension` build with Warplink, for code that imports from it later.

    `compiler` is the default for all builds. Packages often look at that module's `CUDA_HOME`, so
    it is set to pip's toolkit if PyTorch found none.
    """
    check_compiler(compiler)
    Request.default_compiler = compiler
    for each in (load, load_inline, BuildExtension, CppExtension, CUDAExtension):
        setattr(cpp_extension, each.__name__, each)
    cpp_extension.CUDA_HOME = _pytorch.cuda_home()


def uninstall() -> None:
    """Puts PyTorch's own functions back."""
    Request.default_compiler = None
    for name, original in _pytorch.ORIGINAL.items():
        setattr(cpp_extension, name, original)
    cpp_extension.CUDA_HOME = _ORIGINAL_HOME
