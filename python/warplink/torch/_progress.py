"""Showing that a long build is under way, on a terminal, in a notebook or in a log."""

import sys
import threading
import time

from .._diagnostics import Record

# Seconds before the first line, and between two lines.
REDRAWN = (3.0, 1.0)
LOGGED = (10.0, 30.0)


class Progress:
    def __init__(self, name: str) -> None:
        self.name = name
        self.stream = sys.stderr
        self.steps = ""
        # A notebook's stream is no terminal, but it does return to the start of the line.
        self.redraws = "ipykernel" in sys.modules or bool(self.stream and self.stream.isatty())
        self.width = 0
        self.finished = threading.Event()
        self.writing = threading.Lock()
        self.thread = threading.Thread(target=self.tick, daemon=True)

    def __enter__(self) -> "Progress":
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.finished.set()
        self.thread.join()
        self.write("")

    def update(self, record: Record) -> None:
        if record["type"] == "progress":
            self.steps = f", {record['done']} of {record['total']} steps done"
        elif record["type"] == "rejection":
            # The second compiler may take a minute to find the same mistake.
            first = "\n".join(record["rendered"].splitlines()[:2])
            self.write("")
            self.write(
                f"warplink: clang reports this, so the usual compiler tries next:\n{first}\n"
            )

    def tick(self) -> None:
        start = time.monotonic()
        pause, interval = REDRAWN if self.redraws else LOGGED
        while not self.finished.wait(pause):
            line = f"warplink: building {self.name}{self.steps}, {time.monotonic() - start:.0f} s"
            self.write(line if self.redraws else line + "\n")
            pause = interval

    def write(self, text: str) -> None:
        """Replaces the unfinished line, if there is one."""
        with self.writing:
            erase = f"\r{' ' * self.width}\r" if self.width else ""
            self.width = 0 if text.endswith("\n") else len(text)
            if self.stream and (erase or text):
                print(erase + text, end="", file=self.stream, flush=True)
