"""PyTorch's C++ and CUDA extensions, with the interface of `torch.utils.cpp_extension`."""

# With WARPLINK_TORCH set this imports the modules below, so none of them may be half imported.
import torch.utils.cpp_extension  # noqa: F401

from ._install import install, uninstall
from ._jit import load, load_inline
from ._setuptools import BuildExtension, CppExtension, CUDAExtension

__all__ = [
    "BuildExtension",
    "CUDAExtension",
    "CppExtension",
    "install",
    "load",
    "load_inline",
    "uninstall",
]
