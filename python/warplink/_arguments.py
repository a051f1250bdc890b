"""Python values as words of a command line."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import SupportsBytes, TypeAlias

from ._diagnostics import error

PathLike: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = PathLike | bytes | bytearray | memoryview | SupportsBytes
Inputs: TypeAlias = Input | Iterable[Input]
Words: TypeAlias = str | Iterable[str]


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        # `TemporaryDirectory` would let a forked child remove it at exit, under the parent.
        folder = Path(tempfile.mkdtemp(prefix="warplink")).absolute()
    except OSError as cause:
        raise error("io", f"cannot make a temporary folder: {cause}") from cause
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as cause:
        raise error("io", f"cannot write `{path}`: {cause.strerror}") from cause


def path_word(path: PathLike) -> str:
    """A path that cannot be taken for a flag, a response file or stdin."""
    text = os.fsdecode(path)
    if "\n" in text and not os.path.lexists(text):
        raise error(
            "usage",
            f"a `str` is a path, but this one looks like source text: {text[:40]!r}",
            help="give content as bytes: `text.encode()`",
        )
    return f".{os.sep}{text}" if text.startswith(("-", "@")) else text


def flatten(inputs: Iterable[Inputs]) -> Iterator[Input]:
    for each in inputs:
        if isinstance(each, str | os.PathLike | bytes | bytearray | memoryview | SupportsBytes):
            yield each
        elif isinstance(each, Iterable):
            yield from flatten(each)
        else:
            raise TypeError(f"an input is a path or bytes, not {type(each).__name__}")


def files(inputs: Iterable[Inputs], scratch: Path, stem: str = "input") -> list[str]:
    """A path for each input. Bytes go into files that are named for their position."""
    paths = []
    for number, each in enumerate(flatten(inputs), 1):
        if not isinstance(each, str | os.PathLike):
            content, each = bytes(each), scratch / f"{stem}-{number}"
            write(each, content)
        paths.append(path_word(each))
    return paths


def as_list(values: Words | None) -> list[str]:
    return [values] if isinstance(values, str) else list(values or ())


def options(**values: object) -> list[str]:
    """`--name` for True, `--name=value` for each value, and nothing for None or False."""
    result = []
    for name, value in values.items():
        flag = f"-{name}" if len(name) == 1 else "--" + name.replace("_", "-")
        if isinstance(value, bool) or value is None:
            result += [flag] if value else []
        else:
            several = (
                value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            )
            for each in several:
                result.append(
                    f"{flag}={os.fspath(each) if isinstance(each, os.PathLike) else each}"
                )
    return result
