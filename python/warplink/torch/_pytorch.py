"""Facts about the PyTorch and the Python that are running."""

import functools
import re
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch.utils import cpp_extension

PACKAGE = Path(torch.__file__).parent
PYTHON_HEADERS = Path(sysconfig.get_path("include", scheme="posix_prefix"))
# conda adds its own folders to these two lists.
HEADERS = (*map(Path, cpp_extension.include_paths()), PYTHON_HEADERS)
LIBRARIES = tuple(map(Path, cpp_extension.library_paths()))
NAME_MACRO = "TORCH_EXTENSION_NAME"
SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c++", ".c", ".C")

# PyTorch's own functions, which `install` replaces in their module.
ORIGINAL: dict[str, Any] = {
    name: getattr(cpp_extension, name)
    for name in ("load", "load_inline", "BuildExtension", "CppExtension", "CUDAExtension")
}


def is_in_scope(sources: Iterable[Any]) -> bool:
    """Whether these are CUDA or C++ sources, on Linux, for a PyTorch that is not for ROCm."""
    is_known = all(Path(source).suffix in SUFFIXES for source in sources)
    return is_known and sys.platform == "linux" and not torch.version.hip


def abi() -> str:
    parts = [torch.version.git_version, torch.compiled_with_cxx11_abi(), torch.version.debug]
    return " ".join(map(str, [*parts, sysconfig.get_config_var("SOABI")]))


@functools.cache
def standard() -> str:
    """The C++ standard that this PyTorch chooses, which only its code tells."""
    constants = cpp_extension._write_ninja_file_to_build_library.__code__.co_consts
    return str(max(re.findall(r"-std=(c\+\+\d\d)", repr(constants)), default="c++17"))


def arch_flags(cuda_flags: list[str]) -> list[str]:
    """PyTorch's reading of TORCH_CUDA_ARCH_LIST, or its choice for this machine's GPUs."""
    try:
        return list(cpp_extension._get_cuda_arch_flags(cuda_flags))
    except IndexError:
        # There is no GPU, and Warplink has a default for that.
        return []


@functools.cache
def nvidia_wheels() -> tuple[Path, ...]:
    """The folders of the NVIDIA wheels that came with PyTorch. They have the headers of cuBLAS and
    others, which PyTorch's include and pip's toolkit lacks."""
    if not torch.version.cuda:
        return ()
    own = "cu" + torch.version.cuda.split(".")[0]
    folders = sorted((PACKAGE.parent / "nvidia").glob("*/include"))
    # From CUDA 13 most wheels share a folder that is named after the version.
    return tuple(
        each.parent
        for each in folders
        if each.parent.name == own or not each.parent.name[2:].isdigit()
    )


def cuda_home() -> str | None:
    """PyTorch's toolkit, or else pip's, which PyTorch does not look for."""
    if cpp_extension.CUDA_HOME:
        return str(cpp_extension.CUDA_HOME)
    programs = (path for site in sys.path for path in Path(site).glob("nvidia/cu*/bin/ptxas"))
    return next((str(path.parent.parent.absolute()) for path in programs), None)
