"""The `warplink serve-numba` processes. Each thread that is compiling has one to itself."""

import atexit
import contextlib
import io
import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO, cast

from .. import _diagnostics, _process
from .._diagnostics import Diagnostic, Record

# What a server has read from its environment by the time it is idle.
VARIABLES = ("WARPLINK_CACHE_DIR", "WARPLINK_CACHE_SIZE", "WARPLINK_LLVM")
MARK = b"reply "


@dataclass(frozen=True)
class Reply:
    code: bytes
    diagnostics: tuple[Diagnostic, ...]
    cached: bool
    info_log: str
    error_log: str


class Server:
    def __init__(self, arguments: Sequence[str], settings: object) -> None:
        self.settings = settings
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = _process.start(arguments, stdin=subprocess.PIPE, stderr=self.log)
        assert self.process.stdin and self.process.stdout
        self.requests: IO[bytes] = self.process.stdin
        self.replies: IO[bytes] = io.BufferedReader(cast(io.RawIOBase, self.process.stdout))

    def ask(self, task: Record, inputs: Sequence[bytes]) -> Reply:
        header = json.dumps({"task": task, "sizes": [len(each) for each in inputs]})
        unsent = memoryview(b"".join([header.encode(), b"\n", *inputs]))
        with contextlib.suppress(BrokenPipeError):
            while unsent:
                unsent = unsent[self.requests.write(unsent) :]
        for line in self.replies:
            if line.startswith(MARK) and line.endswith(b"\n"):
                record = json.loads(line.removeprefix(MARK))
                code = self.replies.read(record["size"])
                if len(code) == record["size"]:
                    diagnostics = tuple(map(_diagnostics.read, record["diagnostics"]))
                    logs = record["info_log"], record["error_log"]
                    return Reply(code, diagnostics, record["cached"], *logs)
        status = self.process.wait()
        self.log.seek(0)
        raise _process.death(status, self.log.read())

    def close_files(self) -> None:
        for file in (self.requests, self.replies, self.log):
            file.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.close_files()


# `pop` and `append` are atomic, so there is no lock for a fork to copy while it is held.
_idle: list[Server] = []


def ask(arguments: Sequence[str], task: Record, inputs: Sequence[bytes]) -> Reply:
    settings = (arguments, [os.environ.get(name) for name in VARIABLES])
    server = _take(settings) or Server(arguments, settings)
    try:
        reply = server.ask(task, inputs)
    except BaseException:
        server.stop()
        raise
    _idle.append(server)
    return reply


def _take(settings: object) -> Server | None:
    """An idle server with these settings. Those that it passes over are stopped."""
    with contextlib.suppress(IndexError):
        while True:
            server = _idle.pop()
            # Ctrl-C at a prompt ends the idle ones too.
            if server.settings == settings and server.process.poll() is None:
                return server
            server.stop()
    return None


@atexit.register
def stop_all() -> None:
    _take(None)


def _disown() -> None:
    """After a fork: the servers are the parent's."""
    while _idle:
        server = _idle.pop()
        server.process.returncode = 0
        server.close_files()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
