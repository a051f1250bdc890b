"""`load`, `load_inline` and `build_inline`: sources to a module with tvm-ffi's ABI."""

import functools
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from ._arguments import PathLike, Words, as_list, flatten, options, path_word
from ._build import Paths, run_build
from ._diagnostics import error, warn

if TYPE_CHECKING:
    from tvm_ffi import Module

# tvm-ffi gives every source these, so sources rely on them.
HEADERS = ("container/tensor.h", "dtype.h", "error.h", "extra/c_env_api.h", "function.h")
LEADING_INCLUDES = re.compile(
    r"(?:[ \t]*(?:#[ \t]*include[ \t]*<[^>\n]*>[ \t]*)?(?://[^\\\n]*)?\r?\n)*"
)


@functools.cache
def tvm_ffi_words() -> tuple[str, ...]:
    try:
        from tvm_ffi import libinfo
    except ImportError as cause:
        message = f"inline modules need tvm-ffi, which cannot be imported: {cause}"
        raise error("missing-tool", message, help="run `pip install 'warplink[inline]'`") from cause
    package = Path(libinfo.__file__).parent
    headers, libraries = [package / "include"], package / "lib"
    # That is its wheel's layout. Its own search takes as long as a cached build.
    if not (headers[0] / "dlpack").is_dir() or not libraries.is_dir():
        headers = [Path(libinfo.find_include_path()), Path(libinfo.find_dlpack_include_path())]
        libraries = Path(libinfo.find_libtvm_ffi()).parent
    return tuple(options(I=headers, L=libraries, l="tvm_ffi"))


def identifier(name: str, role: str) -> str:
    if not name.isidentifier():
        raise error("usage", f"{name!r} cannot be the name of {role}: it is no C++ identifier")
    return name


def literal(content: bytes) -> str:
    """A string literal, for C++ or the assembler."""
    return '"' + "".join(f"\\{byte:03o}" for byte in content) + '"'


def complete(source: str, functions: Mapping[str, str]) -> str:
    """Adds the headers and the exports, and keeps the user's line numbers. The source's own first
    headers stay at the top, where clang precompiles them."""
    source = source.removeprefix("\ufeff")
    match = LEADING_INCLUDES.match(source)
    start = match[0] if match else ""
    lines = [f"#include <tvm/ffi/{header}>" for header in HEADERS]
    lines += [f"#line {start.count(chr(10)) + 1}", source.removeprefix(start), ""]
    for name, doc in functions.items():
        lines.append(f"TVM_FFI_DLL_EXPORT_TYPED_FUNC({identifier(name, 'a function')}, {name});")
        if doc:
            lines.append(f"TVM_FFI_DLL_EXPORT_TYPED_FUNC_DOC({name}, {literal(doc.encode())});")
    return start + "\n".join(lines) + "\n"


def embedded(cubins: Mapping[str, bytes]) -> str:
    """Defines what `TVM_FFI_EMBED_CUBIN` declares. Only the assembler can label an array's end."""
    if os.name == "nt":
        raise error("usage", "`embed_cubin` is not available on Windows")
    lines = [".pushsection .rodata"]
    for name, cubin in sorted(cubins.items()):
        symbol = f"__tvm_ffi__cubin_{identifier(name, 'a cubin')}"
        lines += [f"{word} {symbol}, {symbol}_end" for word in (".globl", ".hidden")]
        # The NUL ends PTX, which the driver takes here too.
        lines += [".balign 16", f"{symbol}:", f".ascii {literal(cubin)}", f"{symbol}_end: .byte 0"]
    return "\n".join(['asm(R"(', *lines, '.popsection\n)");\n'])


def split(flags: Words | None) -> list[str]:
    """tvm-ffi hands its flags to ninja and a shell, so callers quote them and put several in one
    string. Nothing is expanded here, and a flag that names an existing path stays whole."""
    words = []
    for flag in map(str.strip, as_list(flags)):
        path = flag[2:] if flag.startswith(("-I", "-L")) else flag
        if os.path.lexists(path):
            words.append(flag)
            continue
        lexer = shlex.shlex(flag.replace("$$", "$"), posix=True)
        lexer.whitespace_split, lexer.commenters = True, ""
        lexer.escape = "" if os.name == "nt" else "\\"
        try:
            words += lexer
        except ValueError as cause:
            raise error("usage", f"cannot split the flag {flag!r}: {cause}") from None
    return words


@dataclass(frozen=True)
class Request:
    """The arguments that the functions share."""

    name: str
    cpp_sources: Words | None
    cuda_sources: Words | None
    functions: Mapping[str, str] | Words | None
    extra_cflags: Words | None
    extra_cuda_cflags: Words | None
    extra_ldflags: Words | None
    extra_include_paths: Sequence[PathLike] | None
    build_directory: PathLike | None
    embed_cubin: Mapping[str, bytes] | None
    backend: str | None
    compiler: str
    arch: Words | None
    files: Sequence[str] | None

    @property
    def stem(self) -> str:
        return "".join(c if c.isalnum() else "_" for c in self.name)[:60] or "module"

    def texts(self) -> dict[str, str]:
        cpp, cuda, docs = as_list(self.cpp_sources), as_list(self.cuda_sources), self.functions
        if not cpp and not cuda:
            raise error("usage", f"{self.name!r} has neither `cpp_sources` nor `cuda_sources`")
        docs = docs if isinstance(docs, Mapping) else dict.fromkeys(as_list(docs), "")
        texts = {f"{self.stem}.cpp": complete("\n".join(cpp), docs)} if cpp else {}
        if cuda:
            texts[f"{self.stem}.cu"] = complete("\n".join(cuda), {} if cpp else docs)
        if self.embed_cubin:
            texts[f"{self.stem}-cubins.cpp"] = embedded(self.embed_cubin)
        return texts

    def build(self, output: str | None = None) -> tuple[Path, Path]:
        """The file in the cache, and the one to tell the caller of."""
        if self.backend not in (None, "cuda"):
            raise error("usage", f"Warplink builds for CUDA alone, not for {self.backend!r}")
        words = list(tvm_ffi_words()) + options(
            emit="object" if Path(output or "").suffix.lower() in (".o", ".obj") else "library",
            std="c++20",
            compiler=self.compiler,
            arch=self.arch,
            I=self.extra_include_paths,
            cxx_flag=split(self.extra_cflags),
            cuda_flag=split(self.extra_cuda_cflags),
            link_flag=split(self.extra_ldflags),
        )
        if not self.files:
            # tvm-ffi keeps the sources there, beside any headers that the caller has put there.
            words += options(I=self.build_directory)
        texts = {} if self.files else self.texts()
        built = run_build([*(self.files or ()), *texts, *words], texts, None)
        warn(built.warnings, stacklevel=3)
        if self.build_directory is None:
            return built.path, built.path
        copy = Path(self.build_directory, output or self.stem + built.path.suffix).absolute()
        publish(built.code, copy)
        return built.path, copy


def publish(content: bytes, path: Path) -> None:
    """Replaces the file as a whole, since a process may have the old one loaded."""
    temporary = path.with_name(f".{os.urandom(8).hex()}")
    try:
        if not path.is_file() or path.read_bytes() != content:
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                temporary.write_bytes(content)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
    except OSError as cause:
        raise error("io", f"cannot write `{path}`: {cause.strerror}") from cause


def request_of(arguments: Mapping[str, Any]) -> Request:
    """Each function lacks some of the arguments."""
    given: dict[str, Any] = {field.name: arguments.get(field.name) for field in fields(Request)}
    return Request(**given)


def build_inline(
    name: str,
    *,
    cpp_sources: Sequence[str] | str | None = None,
    cuda_sources: Sequence[str] | str | None = None,
    functions: Mapping[str, str] | Sequence[str] | str | None = None,
    extra_cflags: Sequence[str] | None = None,
    extra_cuda_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[PathLike] | None = None,
    build_directory: PathLike | None = None,
    embed_cubin: Mapping[str, bytes] | None = None,
    backend: str | None = None,
    output: str | None = None,
    compiler: Literal["nvcc", "clang"] = "nvcc",
    arch: Words | None = None,
) -> str:
    """Builds source text as `tvm_ffi.cpp.build_inline` does, and gives the file's path.

    `functions` are exported from `cpp_sources` if there are any, else from `cuda_sources`. An
    `output` that ends in `.o` gives an object.
    """
    return str(request_of(locals()).build(output)[1])


def load_inline(
    name: str,
    *,
    cpp_sources: Sequence[str] | str | None = None,
    cuda_sources: Sequence[str] | str | None = None,
    functions: Mapping[str, str] | Sequence[str] | str | None = None,
    extra_cflags: Sequence[str] | None = None,
    extra_cuda_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[PathLike] | None = None,
    build_directory: PathLike | None = None,
    embed_cubin: Mapping[str, bytes] | None = None,
    backend: str | None = None,
    keep_module_alive: bool = True,
    compiler: Literal["nvcc", "clang"] = "nvcc",
    arch: Words | None = None,
) -> "Module":
    """Builds source text and loads it, as `tvm_ffi.cpp.load_inline` does."""
    path, _ = request_of(locals()).build()
    return load_module(name, path, keep_module_alive)


def load(
    name: str,
    *,
    sources: Paths = None,
    cpp_files: Paths = None,
    cuda_files: Paths = None,
    extra_cflags: Sequence[str] | None = None,
    extra_cuda_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[PathLike] | None = None,
    build_directory: PathLike | None = None,
    keep_module_alive: bool = True,
    backend: str | None = None,
    compiler: Literal["nvcc", "clang"] = "nvcc",
    arch: Words | None = None,
) -> "Module":
    """Builds source files and loads them, as `tvm_ffi.cpp.load` does.

    The sources include tvm-ffi's headers and export their functions themselves.
    """
    files = []
    for each in flatten(paths or () for paths in (sources, cpp_files, cuda_files)):
        if not isinstance(each, str | os.PathLike):
            raise error("usage", "`load` takes paths", help="give source text to `load_inline`")
        files.append(path_word(each))
    if not files:
        raise error("usage", f"{name!r} has no `sources`")
    path, _ = request_of(locals()).build()
    return load_module(name, path, keep_module_alive)


def load_module(name: str, path: Path, keep_module_alive: bool) -> "Module":
    """The loader knows a library by its path, and in the cache that changes with the content."""
    import tvm_ffi

    try:
        return tvm_ffi.load_module(path, keep_module_alive=keep_module_alive)
    except RuntimeError as cause:
        raise error(
            "missing-library", f"cannot load the module {name!r}", note=str(cause)
        ) from cause
