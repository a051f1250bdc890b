"""One extension's build, as `load` and `BuildExtension` both ask for it."""

import json
import os
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, TypeAlias

import torch
from torch.utils import cpp_extension

from .._arguments import options, path_word
from .._build import run_build
from .._diagnostics import Diagnostic, Error, Warning, error
from . import _pytorch
from ._progress import Progress

Compiler: TypeAlias = Literal["clang", "nvcc"] | None


class BuildError(Error, RuntimeError):
    """PyTorch raises a `RuntimeError` that starts with these words, and callers look for both."""

    def __init__(self, name: str, *diagnostics: Diagnostic) -> None:
        Error.__init__(self, *diagnostics)
        self.name = name

    def __str__(self) -> str:
        return f"Error building extension '{self.name}':\n{Error.__str__(self)}"


def check_compiler(compiler: object) -> None:
    if compiler not in (None, "clang", "nvcc"):
        raise error("usage", f"the compiler is 'clang', 'nvcc' or None, not {compiler!r}")


def with_level(flags: list[str]) -> list[str]:
    """PyTorch leaves host code unoptimized unless a flag says otherwise."""
    has_level = any(flag.startswith(("-O", "--optimize")) for flag in flags)
    return flags if has_level else ["-O0", *flags]


@dataclass
class Request:
    # What `install` chose, for callers that choose nothing.
    default_compiler: ClassVar[Compiler] = None

    name: str
    # Paths, and the names of the sources in `texts`.
    sources: list[str]
    texts: Mapping[str, str] = field(default_factory=dict)
    text_folder: Path | None = None
    include_folders: list[str] = field(default_factory=list)
    cxx_flags: list[str] = field(default_factory=list)
    cuda_flags: list[str] = field(default_factory=list)
    link_flags: list[str] = field(default_factory=list)
    with_cuda: bool = False
    is_distributed: bool = False
    compiler: Compiler = None
    verbose: bool = False

    def project(self) -> Path | None:
        """The folder that holds the sources and their own headers."""
        folders = [Path(each).parent for each in self.sources if each not in self.texts]
        folders = [each.resolve() for each in folders] or [
            Path(each).resolve() for each in self.include_folders
        ]
        if self.is_distributed:
            folders.append(Path.cwd())
        if not folders:
            return None
        sources = Path(os.path.commonpath(folders))
        # Headers are often beside the sources' folder, and further away they are someone else's.
        nearby = [Path(each).resolve() for each in self.include_folders]
        nearby = [each for each in nearby if each.is_relative_to(sources.parent)]
        nearby = [each for each in nearby if not each.is_relative_to(sys.prefix)]
        return Path(os.path.commonpath([sources, *nearby]))

    def description(self, falls_back: bool) -> str:
        roots = {
            "torch": _pytorch.PACKAGE,
            "python": _pytorch.PYTHON_HEADERS,
            "nvidia": _pytorch.PACKAGE.parent / "nvidia",
            "project": self.project(),
            "build": self.text_folder,
            "environment": Path(sys.prefix, "include"),
        }
        fields = {
            "framework": f"PyTorch {torch.__version__}",
            "abi": _pytorch.abi(),
            "cuda": torch.version.cuda,
            "name_macro": _pytorch.NAME_MACRO,
            # PyTorch's own folder must come first, and conda has it outside the package.
            "headers": sorted(_pytorch.HEADERS, key=lambda each: not (each / "c10").is_dir()),
            "more_cuda_headers": [each / "include" for each in _pytorch.nvidia_wheels()],
            "roots": [root for root in roots.items() if root[1]],
            "text_folder": self.text_folder,
            "is_distributed": self.is_distributed,
            "falls_back": falls_back,
        }
        return json.dumps(fields, default=os.fspath)

    def words(self) -> list[str]:
        compiler = self.compiler or self.default_compiler
        check_compiler(compiler)
        has_cuda = any(source.endswith(".cu") for source in self.sources)
        cuda_flags = []
        if has_cuda:
            cuda_flags = [*cpp_extension.COMMON_NVCC_FLAGS, *with_level(self.cuda_flags)]
            cuda_flags += _pytorch.arch_flags(self.cuda_flags)
        jobs = os.environ.get("MAX_JOBS", "")
        # These come after the user's folders. The wheels' have cuDNN and NCCL.
        folders = [*_pytorch.LIBRARIES, *(each / "lib" for each in _pytorch.nvidia_wheels())]
        return [path_word(source) for source in self.sources] + options(
            emit="library",
            extension=self.description(falls_back=compiler is None),
            compiler=compiler or "clang",
            std=_pytorch.standard(),
            I=self.include_folders,
            D=[f"{_pytorch.NAME_MACRO}={self.name}", "TORCH_API_INCLUDE_EXTENSION_H"],
            cxx_flag=with_level(self.cxx_flags),
            cuda_flag=cuda_flags,
            link_flag=[*self.link_flags, *(f"-L{each}" for each in folders)],
            l="cudart" if self.with_cuda and torch.version.cuda else None,
            # The library has no search path, and a PyTorch for the CPU has not loaded the runtime.
            cudart=None if torch.version.cuda else "static",
            jobs=jobs if jobs.isdecimal() and int(jobs) > 0 else None,
        )

    def build(self) -> Path:
        """Gives the library in the cache, whose name changes with its content."""
        words = self.words()
        try:
            with Progress(self.name) as progress:
                built = run_build(words, self.texts, None, progress.update)
        except Error as cause:
            raise BuildError(self.name, *cause.diagnostics) from None
        if self.verbose:
            for step in built.steps:
                how = "cached" if step.cached else f"{step.seconds:.2f} s, since {step.reason}"
                print(f"warplink: {step.name}: {how}", file=sys.stderr)
        for warning in built.warnings:
            if warning.code == "compiler-fallback":
                warnings.warn(str(warning), Warning, stacklevel=4)
            elif self.verbose:
                # PyTorch, too, shows the compilers' warnings only on request.
                print(warning, file=sys.stderr)
        return built.path
