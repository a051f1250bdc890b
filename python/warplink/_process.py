"""Finding and running the executable."""

import functools
import json
import os
import signal
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from . import _diagnostics
from ._diagnostics import Diagnostic, Error, Record, error

# A fork during a start would keep both ends of the new pipes open, and the reader waiting.
_starting = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_starting.acquire,
        after_in_parent=_starting.release,
        after_in_child=_starting.release,
    )


@functools.cache
def executable() -> str:
    """The `warplink` of this wheel. One on PATH could be of another version."""
    site = Path(__file__).parent.parent

    def folders() -> Iterator[Path]:
        # For `pip install --target`, a prefix on Unix and on Windows, and an editable install.
        yield from (site / each for each in ("bin", "../../../bin", "../../Scripts", "../Scripts"))
        yield Path(sysconfig.get_path("scripts"))

    for folder in folders():
        path = folder / ("warplink.exe" if os.name == "nt" else "warplink")
        if path.is_file():
            return str(path.resolve())
    raise error(
        "missing-tool",
        f"the `warplink` executable is not installed beside `{site}`",
        help="install the package again with pip",
    )


def start(
    arguments: Iterable[str],
    variables: Mapping[str, str],
    *,
    stdin: int = subprocess.DEVNULL,
    stderr: int = subprocess.PIPE,
) -> "subprocess.Popen[bytes]":
    """The process stays in this one's group, so that Ctrl-C reaches it from any thread."""
    environment = {**os.environ, **variables}
    # Its jobserver's descriptors are not passed on.
    for name in ("CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS"):
        environment.pop(name, None)
    # A notebook's kernel runs in an environment that was never activated.
    if sys.prefix != sys.base_prefix:
        environment["VIRTUAL_ENV"] = sys.prefix
    elif Path(sys.prefix, "conda-meta").is_dir():
        environment["CONDA_PREFIX"] = sys.prefix
    command = [executable(), *arguments]
    try:
        with _starting:
            return subprocess.Popen(
                command, 0, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, env=environment
            )
    except (OSError, ValueError) as cause:
        raise error("io", f"cannot run `{command[0]}`: {cause}") from cause


def death(status: int, log: bytes, who: str = "Warplink") -> BaseException:
    """What to raise for a process that ended with no diagnostic."""
    if status == -signal.SIGINT:
        return KeyboardInterrupt()
    how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    return error("backend-failed", f"{who} {how}", note=log[-2000:].decode(errors="replace"))


@dataclass(frozen=True)
class Output:
    records: list[Record]
    diagnostics: tuple[Diagnostic, ...]

    def all(self, kind: str) -> list[Record]:
        return [record for record in self.records if record["type"] == kind]

    def ok(self) -> "Output":
        if any(diagnostic.severity == "error" for diagnostic in self.diagnostics):
            raise Error(*self.diagnostics)
        return self


def read(lines: Iterable[bytes]) -> Output:
    records = [json.loads(line) for line in lines if line.startswith(b'{"schema"')]
    diagnostics = [_diagnostics.read(each) for each in records if each["type"] == "diagnostic"]
    return Output(records, tuple(diagnostics))


def run(arguments: Iterable[str], *, scratch: Path) -> Output:
    """Runs a command. Files in `scratch` are reported by their names alone."""
    variables = {"TMPDIR": str(scratch)}
    with start(["--message-format=json", *arguments], variables) as process:
        try:
            stdout, stderr = process.communicate()
        except BaseException:
            process.kill()
            process.wait()
            raise
    prefix = json.dumps(f"{scratch}{os.sep}", ensure_ascii=False)[1:-1]
    output = read(stdout.replace(prefix.encode(errors="replace"), b"").split(b"\n")[:-1])
    has_errors = any(each.severity == "error" for each in output.diagnostics)
    if process.returncode < 0 or (process.returncode > 0 and not has_errors):
        raise death(process.returncode, stderr)
    return output
