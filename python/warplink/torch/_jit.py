"""`load` and `load_inline`"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import cpp_extension

from .._arguments import PathLike, Words, as_list
from .._inline import identifier, literal, publish, split
from . import _loading, _pytorch
from ._request import Compiler, Request

# PyTorch gives these to every inline source, so sources rely on them.
CPP_HEADERS = ("torch/extension.h",)
CUDA_HEADERS = ("torch/types.h", "cuda.h", "cuda_runtime.h")


def load(
    name: str,
    sources: PathLike | Sequence[PathLike],
    extra_cflags: Words | None = None,
    extra_cuda_cflags: Words | None = None,
    extra_sycl_cflags: Words | None = None,
    extra_ldflags: Words | None = None,
    extra_include_paths: Sequence[PathLike] | None = None,
    build_directory: PathLike | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    is_standalone: bool = False,
    keep_intermediates: bool = True,
    *,
    compiler: Compiler = None,
    **newer: Any,
) -> Any:
    """Builds source files and loads them, as `torch.utils.cpp_extension.load` does.

    Gives the module, or without `is_python_module` the library's path. `compiler` is `"clang"` or
    `"nvcc"`. By default clang compiles what it can, and nvcc and the host compiler the rest.
    """
    arguments = dict(locals())
    files = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if newer or with_sycl or is_standalone or not _pytorch.is_in_scope(files):
        return hand_over(load, arguments)
    return build_and_load(arguments, [os.fspath(each) for each in files], {})


def load_inline(
    name: str,
    cpp_sources: Words,
    cuda_sources: Words | None = None,
    sycl_sources: Words | None = None,
    functions: str | list[str] | dict[str, str] | None = None,
    extra_cflags: Words | None = None,
    extra_cuda_cflags: Words | None = None,
    extra_sycl_cflags: Words | None = None,
    extra_ldflags: Words | None = None,
    extra_include_paths: Sequence[PathLike] | None = None,
    build_directory: PathLike | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
    no_implicit_headers: bool = False,
    gil_not_used: bool = False,
    *,
    compiler: Compiler = None,
    **newer: Any,
) -> Any:
    """Builds source text and loads it, as `torch.utils.cpp_extension.load_inline` does.

    Errors call the texts `NAME.cpp` and `NAME.cu`, and count lines from the start of your own text.
    The result and `compiler` are as for `load`.
    """
    arguments = dict(locals())
    if newer or with_sycl or sycl_sources or not _pytorch.is_in_scope([]):
        return hand_over(load_inline, arguments)
    cpp = source_text(cpp_sources, () if no_implicit_headers else CPP_HEADERS)
    if functions is not None:
        cpp += bindings(functions, with_pytorch_error_handling, gil_not_used)
    texts = {f"{identifier(name, 'an extension')}.cpp": cpp}
    if cuda_sources:
        texts[f"{name}.cu"] = source_text(cuda_sources, () if no_implicit_headers else CUDA_HEADERS)
    return build_and_load(arguments, list(texts), texts)


def hand_over(function: Any, arguments: dict[str, Any]) -> Any:
    """Calls PyTorch's function, without the defaults: an older PyTorch lacks some parameters."""
    newer = arguments.pop("newer")
    del arguments["compiler"]
    names = list(arguments)
    defaults = dict(zip(reversed(names), reversed(function.__defaults__), strict=False))
    given = {
        name: value for name, value in arguments.items() if value is not defaults.get(name, ...)
    }
    return _pytorch.ORIGINAL[function.__name__](**given, **newer)


def source_text(parts: Words, headers: Sequence[str]) -> str:
    start = "".join(f"#include <{header}>\n" for header in headers)
    return start + "#line 1\n" + "\n".join(as_list(parts)).removeprefix("\ufeff") + "\n"


def bindings(functions: object, handles_errors: bool, gil_not_used: bool) -> str:
    if isinstance(functions, str):
        functions = [functions]
    if isinstance(functions, list):
        functions = {name: name for name in functions}
    if not isinstance(functions, dict):
        raise ValueError(f"`functions` is a str, a list or a dict, not {type(functions).__name__}")
    option = ", pybind11::mod_gil_not_used()" if gil_not_used else ""
    # An error in one of these lines is at the function's position in `functions`.
    lines = ["", f"PYBIND11_MODULE({_pytorch.NAME_MACRO}, m{option}) {{", '#line 1 "functions"']
    for name, doc in functions.items():
        function = f"torch::wrap_pybind_function({name})" if handles_errors else name
        lines.append(f"m.def({literal(name.encode())}, {function}, {literal(str(doc).encode())});")
    return "\n".join([*lines, "}", ""])


def in_folder(flags: Words | None, folder: Path | None) -> list[str]:
    """PyTorch runs the compilers in the build directory, so relative paths in flags start there."""
    words = split(flags)
    if folder is not None:
        for index, word in enumerate(words):
            flag = word[:2] if word.startswith(("-I", "-L")) else ""
            path = word.removeprefix(flag)
            if path and not path.startswith("-") and os.path.lexists(folder / path):
                words[index] = flag + str(folder / path)
    return words


def build_and_load(given: Mapping[str, Any], sources: list[str], texts: Mapping[str, str]) -> Any:
    folder = Path(given["build_directory"]).absolute() if given["build_directory"] else None
    with_cuda = given["with_cuda"]
    if with_cuda is None:
        with_cuda = any(source.endswith(".cu") for source in sources)
    system = list(_pytorch.HEADERS)
    libraries = ["c10", "torch_cpu", "torch", "torch_python"]
    link_flags = in_folder(given["extra_ldflags"], folder)
    if with_cuda and torch.version.cuda:
        libraries += ["c10_cuda", "torch_cuda"]
        if headers := os.environ.get("CUDA_INC_PATH", "").removesuffix("/usr/include"):
            system.append(Path(headers))
        if cudnn := cpp_extension.CUDNN_HOME:
            system.append(Path(cudnn, "include"))
            link_flags += [f"-L{cudnn}/lib64", f"-L{cudnn}/lib"]
    system_flags = [word for each in system for word in ("-isystem", str(each))]
    request = Request(
        name=identifier(given["name"], "an extension"),
        sources=sources,
        texts=texts,
        text_folder=folder if texts else None,
        include_folders=[os.fspath(each).strip() for each in given["extra_include_paths"] or ()],
        cxx_flags=system_flags + in_folder(given["extra_cflags"], folder),
        cuda_flags=system_flags + in_folder(given["extra_cuda_cflags"], folder),
        link_flags=link_flags + [f"-l{library}" for library in libraries],
        with_cuda=with_cuda,
        compiler=given["compiler"],
        verbose=given["verbose"],
    )
    name, library = _loading.choose(
        request.name, lambda name: dataclasses.replace(request, name=name).build()
    )
    # The loader knows a library by its path, so it gets the one in the cache and not this copy.
    copy = folder / f"{name.partition('.')[0]}.so" if folder else library
    if folder:
        publish(library.read_bytes(), copy)
    if given["is_python_module"]:
        return _loading.import_module(name, library)
    _loading.load_operators(library)
    return str(copy)
