"""All that reaches into numba-cuda, which has no interface for back ends."""

import functools
import os
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings.nvjitlink import nvJitLinkError
from cuda.bindings.nvvm import nvvmError
from cuda.core import ObjectCode
from numba import cuda
from numba.cuda.codegen import CUDACodeLibrary
from numba.cuda.compiler import _compile_pyfunc_with_fixup, _default_cc
from numba.cuda.core.compiler_lock import global_compiler_lock
from numba.cuda.cudadrv import driver, libs, nvrtc, nvvm
from numba.cuda.cudadrv.error import NvvmWarning

from .._arguments import options as flags
from .._diagnostics import Error, Record, Warning, error
from .._server import Reply, for_numba
from . import _counts

# All that Numba's tasks take from the environment.
VARIABLES = ("WARPLINK_CACHE_DIR", "WARPLINK_CACHE_SIZE", "WARPLINK_LLVM")


# Programs that catch what Numba raises go on doing so.
class CompileError(Error, nvvmError):  # type: ignore[misc]
    status = 9  # NVVM_ERROR_COMPILATION


class LinkError(Error, nvJitLinkError):  # type: ignore[misc]
    status = 6  # NVJITLINK_ERROR_INTERNAL


class CompileWarning(Warning, NvvmWarning):  # type: ignore[misc]
    pass


@functools.cache
def libraries() -> dict[str, str | None]:
    """The libraries that Numba itself would use."""
    try:
        libnvvm = pathfinder.load_nvidia_dynamic_lib("nvvm").abs_path
    except RuntimeError as cause:
        raise error(
            "missing-tool",
            "Numba finds no libNVVM",
            help="run `pip install 'warplink[cu13]'`, or `'warplink[cu12]'`",
        ) from cause
    jitlink = pathfinder.load_nvidia_dynamic_lib("nvJitLink") if driver._have_nvjitlink() else None
    # Numba's own search for libdevice takes longer than a cached kernel.
    places = ("../nvvm/libdevice/libdevice.10.bc", "../libdevice/libdevice.10.bc")
    beside = (Path(libnvvm).parent / place for place in places)
    return {
        "libnvvm": libnvvm,
        "libdevice": next(map(str, filter(Path.is_file, beside)), None) or libs.get_libdevice(),
        "nvjitlink": jitlink and jitlink.abs_path,
    }


def ask(kind: str, task: Record, inputs: Sequence[bytes], failure: type[Error]) -> Reply:
    start = time.perf_counter()
    inherited = [os.environ.get(name) for name in VARIABLES]
    try:
        reply = for_numba.ask(flags(**libraries()), inherited, {kind: task}, inputs)
        reply.ok()
    except Error as cause:
        raise failure(*cause.diagnostics) from None
    _counts.add(kind, reply.cached, time.perf_counter() - start)
    for diagnostic in reply.diagnostics:
        if diagnostic.code != "ir-from-llvm":
            warnings.warn(str(diagnostic), CompileWarning, stacklevel=2)
    return reply


def compile_modules(modules: Sequence[str], options: Record, backend: str, show_ir: bool) -> bytes:
    options = {**options, "fastmath": bool(options.get("fastmath"))}
    task = {"options": options, "backend": backend, "show_ir": show_ir}
    # `llvm_replace` supplies the bodies of Numba's atomics.
    inputs = [nvvm.llvm_replace(module).encode() for module in dict.fromkeys(modules)]
    return ask("compile", task, inputs, CompileError).code


class AsOneProgram:
    """A code library whose modules count as one. For debugging, Numba compiles each by itself,
    because libNVVM cannot merge their debug info."""

    def __init__(self, library: Any) -> None:
        self.library = library
        self.llvm_strs = [library.llvm_strs]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.library, name)


def complete(linker: Any) -> Any:
    """`_Linker.complete`, in the server and past the cache."""
    objects = linker._object_codes
    # To cuda.core a `str` is a path, and without nvJitLink the driver links.
    if not libraries()["nvjitlink"] or any(isinstance(each.code, str) for each in objects):
        return ORIGINAL["complete"](linker)
    task = {
        "options": [each.decode() for each in linker._get_linker_options(ptx=False).as_bytes()],
        "inputs": [(each.code_type, each.name or each.code_type) for each in objects],
        "debug": getattr(linker, "is_for_debugging", False),
    }
    reply = ask("cubin", task, [bytes(each.code) for each in objects], LinkError)
    linker.linker, linker._complete = reply, True
    linker._info_log, linker._error_log = reply.info_log, reply.error_log
    return ObjectCode.from_cubin(reply.code)


SEAMS = [
    (nvvm, "compile_ir"),
    (CUDACodeLibrary, "get_asm_strs"),
    (CUDACodeLibrary, "_link_all"),
    (driver._Linker, "complete"),
]
ORIGINAL = {name: getattr(owner, name) for owner, name in SEAMS}


def replacements(backend: str) -> dict[str, Callable[..., Any]]:
    def compile_ir(llvmir: str | Sequence[str], **options: object) -> bytes:
        modules = [llvmir] if isinstance(llvmir, str) else llvmir
        return compile_modules(modules, options, backend, show_ir=False)

    def get_asm_strs(library: Any, cc: object = None) -> Any:
        is_split = "g" in library._nvvm_options
        return ORIGINAL["get_asm_strs"](AsOneProgram(library) if is_split else library, cc)

    def link_all(library: Any, linker: Any, cc: object, ignore_nonlto: bool = False) -> None:
        # Only libNVVM writes LTO-IR. `ignore_nonlto` asks to see the PTX that comes of it.
        if backend == "llvm" and not ignore_nonlto:
            linker.lto = False
        linker.is_for_debugging = "g" in library._nvvm_options
        ORIGINAL["_link_all"](library, linker, cc, ignore_nonlto)

    return {
        "compile_ir": compile_ir,
        "get_asm_strs": get_asm_strs,
        "_link_all": link_all,
        "complete": complete,
    }


def use(functions: dict[str, Callable[..., Any]]) -> None:
    with global_compiler_lock:
        for owner, name in SEAMS:
            setattr(owner, name, functions[name])


def optimized_ir(function: Any, signature: Any, cc: Any, options: Record) -> str:
    decorated = getattr(function, "targetoptions", {})
    names = ("debug", "device", "fastmath", "launch_bounds", "lineinfo", "opt")
    settings = {"device": False, "abi": "numba"}
    settings.update({name: decorated[name] for name in names if name in decorated})
    cc = _default_cc(
        cc or (cuda.get_current_device().compute_capability if cuda.is_available() else None)
    )
    with global_compiler_lock:
        library, _ = _compile_pyfunc_with_fixup(
            getattr(function, "py_func", function), signature, cc=cc, **{**settings, **options}
        )
        modules = library.llvm_strs
    nvvm_options = {**library._nvvm_options, "arch": nvrtc.get_arch_option(*cc)}
    return compile_modules(modules, nvvm_options, "llvm", show_ir=True).decode()
