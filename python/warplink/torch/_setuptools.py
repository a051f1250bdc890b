"""`BuildExtension`, `CUDAExtension` and `CppExtension`"""

import itertools
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from setuptools.command.build_ext import build_ext
from torch.utils import cpp_extension

from .._arguments import PathLike
from .._inline import publish
from . import _pytorch
from ._request import Compiler, Request

PyTorchBuildExtension: Any = _pytorch.ORIGINAL["BuildExtension"]


def CppExtension(name: str, sources: Sequence[PathLike], *args: Any, **kwargs: Any) -> Any:
    """A `setuptools.Extension` for C++, as `torch.utils.cpp_extension.CppExtension` makes it."""
    return _pytorch.ORIGINAL["CppExtension"](name, sources, *args, **kwargs)


def CUDAExtension(name: str, sources: Sequence[PathLike], *args: Any, **kwargs: Any) -> Any:
    """As `torch.utils.cpp_extension.CUDAExtension`, but pip's toolkit needs no `CUDA_HOME`."""
    before, cpp_extension.CUDA_HOME = cpp_extension.CUDA_HOME, _pytorch.cuda_home()
    try:
        return _pytorch.ORIGINAL["CUDAExtension"](name, sources, *args, **kwargs)
    finally:
        cpp_extension.CUDA_HOME = before


def outside_toolkit(folders: Sequence[PathLike]) -> list[str]:
    """Leaves out the toolkit that PyTorch found, so that all parts come from Warplink's."""
    home = _pytorch.cuda_home()
    own = [Path(home, name) for name in ("include", "lib", "lib64")] if home else []
    return [os.fspath(each) for each in folders if Path(each) not in own]


def macro_flag(macro: Sequence[Any]) -> str:
    """setuptools writes `(name, value)` to define a macro, and `(name,)` to undefine it."""
    if len(macro) == 1:
        return f"-U{macro[0]}"
    return f"-D{macro[0]}" if macro[1] is None else f"-D{macro[0]}={macro[1]}"


class BuildExtension(PyTorchBuildExtension):  # type: ignore[misc]
    """The `build_ext` command, as `torch.utils.cpp_extension.BuildExtension`.

    `BuildExtension.with_options(compiler="nvcc")` chooses the compiler, as for `load`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._chosen_compiler: Compiler = kwargs.pop("compiler", None)
        self._wants_ninja = kwargs.get("use_ninja", True)
        # PyTorch would warn that ninja is missing.
        super().__init__(*args, **{**kwargs, "use_ninja": False})

    def _is_in_scope(self) -> bool:
        return _pytorch.is_in_scope(path for each in self.extensions for path in each.sources)

    def build_extensions(self) -> None:
        if self._is_in_scope():
            build_ext.build_extensions(self)
        else:
            self.use_ninja = self._wants_ninja and cpp_extension.is_ninja_available()
            if self.use_ninja:
                # ninja knows the headers, and setuptools does not.
                self.force = True
            super().build_extensions()

    def build_extension(self, ext: Any) -> None:
        if not self._is_in_scope():
            super().build_extension(ext)
            return
        output = Path(self.get_ext_fullpath(ext.name))
        publish(self._request(ext).build().read_bytes(), output)
        output.chmod(0o755)

    def _request(self, ext: Any) -> Request:
        extra = ext.extra_compile_args or []
        if not isinstance(extra, dict):
            extra = {"cxx": extra, "nvcc": extra}
        undefined = [(name,) for name in ext.undef_macros]
        common = list(map(macro_flag, [*ext.define_macros, *undefined, *self.compiler.macros]))
        if ext.py_limited_api:
            common.append(f"-DPy_LIMITED_API={cpp_extension.min_supported_cpython}")
        if self.debug:
            common.append("-g")
        # Python's own flags, and CFLAGS, follow the compiler's name.
        pythons = itertools.dropwhile(lambda word: word[:1] != "-", self.compiler.compiler_so)
        sources = [os.fspath(each) for each in ext.sources]
        return Request(
            name=ext.name.rpartition(".")[2],
            sources=sources + [os.fspath(each) for each in ext.extra_objects],
            include_folders=outside_toolkit([*ext.include_dirs, *self.compiler.include_dirs]),
            cxx_flags=[*pythons, *common, *map(str.strip, extra.get("cxx", []))],
            cuda_flags=[*common, *map(str.strip, extra.get("nvcc", []))],
            link_flags=self._link_flags(ext, extra.get("nvcc_dlink", [])),
            with_cuda="cudart" in ext.libraries,
            is_distributed=True,
            compiler=self._chosen_compiler,
            verbose=bool(self.verbose),
        )

    def _link_flags(self, ext: Any, for_device_link: list[str]) -> list[str]:
        """Python's own link flags are left out, since they may hold the path of its library."""
        folders = outside_toolkit([*ext.library_dirs, *self.compiler.library_dirs])
        run_path = [*ext.runtime_library_dirs, *self.compiler.runtime_library_dirs]
        # Warplink links the device code of every library by itself, once it has their names.
        device = [flag[2:] for flag in for_device_link if flag.startswith("-l")]
        folders += outside_toolkit([flag[2:] for flag in for_device_link if flag.startswith("-L")])
        return [
            *shlex.split(os.environ.get("LDFLAGS", "")),
            *map(os.fspath, self.compiler.objects),
            *(f"-L{each}" for each in folders),
            *(word for each in run_path for word in ("-Xlinker", "-rpath", "-Xlinker", str(each))),
            *(f"-l{each}" for each in [*device, *ext.libraries, *self.compiler.libraries]),
            *ext.extra_link_args,
        ]
