"""`warplink.build`"""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from ._arguments import (
    Inputs,
    PathLike,
    Words,
    as_list,
    flatten,
    options,
    path_word,
)
from ._code import Code
from ._diagnostics import Diagnostic, warn
from ._server import Listener, for_builds
from ._table import Table, row

Paths: TypeAlias = PathLike | Iterable[PathLike] | None


@dataclass(frozen=True)
class Step:
    """One step of a build. `reason` says why the cache had no result."""

    name: str
    cached: bool
    seconds: float
    reason: str | None


@dataclass(frozen=True)
class Built(Code):
    """A library, an object or device code, in a file."""

    path: Path
    kind: str
    archs: tuple[str, ...]
    steps: Table[Step]
    warnings: tuple[Diagnostic, ...]

    @property
    def code(self) -> bytes:
        return self.path.read_bytes()

    def __fspath__(self) -> str:
        return str(self.path)


def run_build(
    words: list[str], texts: Mapping[str, str], output: PathLike | None, listener: Listener = None
) -> Built:
    """`texts` are the sources among `words` that are in memory."""
    words = [*words, f"--output={path_word(output or '-')}"]
    task = {"words": words, "texts": texts, "leave_in_cache": not output}
    here = Path().stat()
    inherited = (os.environ.copy(), here.st_dev, here.st_ino)
    result = for_builds.ask([], inherited, {"build": task}, listener=listener).ok()
    (record,) = result.all("built")
    steps = Table(row(Step, step) for step in result.all("step"))
    path = Path(output or record["output"]).absolute()
    return Built(path, record["emit"], tuple(record.get("archs", ())), steps, result.diagnostics)


def build(
    *sources: Inputs,
    output: PathLike | None = None,
    emit: Literal["library", "object", "ptx", "cubin", "fatbin"] | None = None,
    arch: Words | None = None,
    compiler: Literal["nvcc", "clang", "nvrtc"] | None = None,
    std: str | None = None,
    include_paths: Paths = None,
    defines: Words | None = None,
    library_paths: Paths = None,
    libraries: Words | None = None,
    rdc: bool = False,
    cudart: Literal["shared", "static"] | None = None,
    cuda_flags: Words | None = None,
    cxx_flags: Words | None = None,
    link_flags: Words | None = None,
    launcher: PathLike | None = None,
    jobs: int | None = None,
    cache: bool = True,
    flags: Words | None = None,
) -> Built:
    """Builds CUDA C++ or a Rust crate, as `warplink build` does. Bytes are CUDA C++.

    With no `output` the result stays in the cache, under a name that changes with its content. With
    no `emit` either, it is a library, a fatbin from NVRTC, or PTX from a crate.
    """
    texts, words = {}, []
    for number, source in enumerate(flatten(sources), 1):
        if isinstance(source, str | os.PathLike):
            words.append(path_word(source))
        else:
            words.append(f"input-{number}.cu")
            texts[words[-1]] = bytes(source).decode(errors="surrogateescape")
    is_crate = any(Path(word).is_dir() or Path(word).name == "Cargo.toml" for word in words)
    usual = "ptx" if is_crate else "fatbin" if compiler == "nvrtc" else "library"
    words += options(
        emit=emit or (None if output else usual),
        arch=arch,
        compiler=compiler,
        std=std,
        I=include_paths,
        D=defines,
        L=library_paths,
        l=libraries,
        rdc=rdc,
        cudart=cudart,
        cuda_flag=cuda_flags,
        cxx_flag=cxx_flags,
        link_flag=link_flags,
        launcher=launcher,
        jobs=jobs,
        no_cache=not cache,
    )
    built = run_build([*words, *as_list(flags)], texts, output)
    warn(built.warnings)
    return built
