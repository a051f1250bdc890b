"""`warplink.link`"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ._arguments import Inputs, PathLike, Words, as_list, files, options, path_word, scratch_folder
from ._code import Code
from ._diagnostics import Diagnostic, error, warn
from ._process import run


@dataclass(frozen=True)
class Linked(Code):
    """Linked device code. `path` is the `output`, if one was given."""

    code: bytes = field(repr=False)
    kind: str
    archs: tuple[str, ...]
    kernels: tuple[str, ...]
    path: Path | None
    warnings: tuple[Diagnostic, ...]


def link(
    *inputs: Inputs,
    output: PathLike | None = None,
    emit: Literal["ptx", "cubin", "fatbin", "object", "llvm-ir", "lto-ir"] | None = None,
    arch: Words | None = None,
    opt: Literal[0, 1, 2, 3, "s", "z"] = 3,
    backend: Literal["llvm", "nvvm"] = "llvm",
    debug: Literal["full", "lines", "none"] | None = None,
    fast_math: bool = False,
    exports: Words | None = None,
    whole_archives: Inputs = (),
    relocatable: bool = False,
    jobs: int | None = None,
    cache: bool = True,
    flags: Words | None = None,
) -> Linked:
    """Links device code, as `warplink link` does.

    An input is a path, bytes, or a list of those. `emit` follows the extension of `output`, and is
    PTX with neither. `flags` are further words for the command, such as `["--ftz"]`.
    """
    debug_flags = {None: [], "full": ["-g"], "lines": ["--lineinfo"], "none": ["--strip-debug"]}
    if debug not in debug_flags:
        raise error("usage", f'`debug` is {debug!r}, not "full", "lines" or "none"')
    with scratch_folder() as scratch:
        path = scratch / "output" if output is None else Path(output)
        command = ["link", *files(inputs, scratch), f"-O{opt}", *debug_flags[debug]]
        command += options(
            output=path_word(path),
            emit=emit or ("ptx" if output is None else None),
            arch=arch,
            backend=backend,
            fast_math=fast_math,
            export=exports,
            whole_archive=files([whole_archives], scratch, "whole-archive"),
            relocatable=relocatable,
            jobs=jobs,
            no_cache=not cache,
        )
        result = run([*command, *as_list(flags)], scratch=scratch).ok()
        (record,) = result.all("linked")
        code = path.read_bytes()
    warn(result.diagnostics)
    archs, kernels = tuple(record["archs"]), tuple(record["kernels"])
    kept = None if output is None else path
    return Linked(code, record["emit"], archs, kernels, kept, result.diagnostics)
