"""`warplink serve` processes. Each thread that is waiting for one has it to itself."""

import atexit
import contextlib
import io
import json
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, TypeAlias, cast

from . import _diagnostics, _process
from ._diagnostics import Record, error

# A frame is a line with this mark and a length, and then that many bytes.
MARK = b"warplink-frame "
# Is given each record as soon as the server has printed it.
Listener: TypeAlias = Callable[[Record], None] | None


@dataclass(frozen=True)
class Reply(_process.Output):
    code: bytes
    cached: bool
    info_log: str
    error_log: str


class Server:
    def __init__(
        self, arguments: Sequence[str], variables: Mapping[str, str], settings: object
    ) -> None:
        self.settings = settings
        self.process = _process.start(
            ["serve", *arguments], variables, stdin=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        assert self.process.stdin and self.process.stdout
        self.requests: IO[bytes] = self.process.stdin
        self.replies: IO[bytes] = io.BufferedReader(cast(io.RawIOBase, self.process.stdout))

    def ask(self, request: bytes, who: str, listener: Listener) -> Reply:
        unsent = memoryview(request)
        lines: list[bytes] = []
        with contextlib.suppress(BrokenPipeError):
            while unsent:
                unsent = unsent[self.requests.write(unsent) :]
        header = self.read_frame(lines, listener)
        code = self.read_frame(lines)
        if header is None or code is None:
            raise _process.death(self.process.wait(), b"".join(lines), who)
        record, output = json.loads(header), _process.read(lines)
        diagnostics = (*output.diagnostics, *map(_diagnostics.read, record["diagnostics"]))
        logs = record["info_log"], record["error_log"]
        return Reply(output.records, diagnostics, code, record["cached"], *logs)

    def read_frame(self, other_lines: list[bytes], listener: Listener = None) -> bytes | None:
        for line in self.replies:
            if line.startswith(MARK) and line.endswith(b"\n"):
                length = int(line.removeprefix(MARK))
                frame = self.replies.read(length)
                return frame if len(frame) == length else None
            other_lines.append(line)
            if listener and line.endswith(b"\n"):
                for record in _process.read([line]).records:
                    listener(record)
        return None

    def close_pipes(self) -> None:
        self.requests.close()
        self.replies.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.close_pipes()


class Pool:
    """The idle servers of one kind."""

    def __init__(self, **variables: str) -> None:
        self.variables = variables
        # `pop` and `append` are atomic, so there is no lock for a fork to copy while it is held.
        self.idle: list[Server] = []
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.disown)

    def ask(
        self,
        arguments: Sequence[str],
        inherited: object,
        task: Record,
        inputs: Sequence[bytes] = (),
        listener: Listener = None,
    ) -> Reply:
        """`inherited` stands for what a server takes from this process when it starts."""
        header = {"task": task, "inputs": len(inputs)}
        try:
            frames = [json.dumps(header, ensure_ascii=False).encode(), *inputs]
        except UnicodeEncodeError as cause:
            near = cause.object[max(cause.start - 40, 0) : cause.end + 20]
            raise error("usage", f"an argument or a source is not UTF-8, near {near!a}") from None
        request = b"".join(b"%b%d\n%b" % (MARK, len(frame), frame) for frame in frames)
        settings = (arguments, inherited)
        server = self.take(settings) or Server(arguments, self.variables, settings)
        try:
            reply = server.ask(request, "nvJitLink" if "cubin" in task else "Warplink", listener)
        except BaseException:
            server.stop()
            raise
        self.idle.append(server)
        return reply

    def take(self, settings: object) -> Server | None:
        """An idle server with these settings. Those that it passes over are stopped."""
        with contextlib.suppress(IndexError):
            while True:
                server = self.idle.pop()
                # Ctrl-C at a prompt ends the idle ones too.
                if server.settings == settings and server.process.poll() is None:
                    return server
                server.stop()
        return None

    def stop(self) -> None:
        self.take(None)

    def disown(self) -> None:
        """After a fork: the servers are the parent's."""
        while self.idle:
            server = self.idle.pop()
            server.process.returncode = 0
            server.close_pipes()


for_builds = Pool()
# nvJitLink takes a fifth less time when glibc keeps the many small blocks that it frees.
for_numba = Pool(
    GLIBC_TUNABLES="glibc.malloc.tcache_count=500:glibc.malloc.top_pad=4194304:"
    "glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=16777216"
)
