"""What the plug-in has done in this process."""

import os
import threading
from dataclasses import dataclass


@dataclass(frozen=True)
class Statistics:
    """Counts of the requests that succeeded, and the time that they took."""

    compiled: int = 0
    """IR to PTX or LTO-IR."""
    linked: int = 0
    """Those to a cubin."""
    cached: int = 0
    """How many of both kinds the cache answered."""
    seconds: float = 0.0


total = Statistics()
_lock = threading.Lock()


def add(kind: str, was_cached: bool, seconds: float) -> None:
    global total
    with _lock:
        total = Statistics(
            total.compiled + (kind == "compile"),
            total.linked + (kind == "cubin"),
            total.cached + was_cached,
            total.seconds + seconds,
        )


def _start_afresh() -> None:
    global total, _lock
    total, _lock = Statistics(), threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
