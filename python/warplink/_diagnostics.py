"""Diagnostics, and the exception that carries them."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

Record = dict[str, Any]


@dataclass(frozen=True)
class Place:
    """An input that a diagnostic is about. `source` and `line` need debug info."""

    file: str
    member: str | None
    source: str | None
    line: int | None
    label: str | None


@dataclass(frozen=True)
class Diagnostic:
    """One problem. `str` gives the text that the command prints."""

    severity: str
    code: str
    message: str
    places: tuple[Place, ...]
    notes: tuple[str, ...]
    help: tuple[str, ...]
    rendered: str

    def __str__(self) -> str:
        return self.rendered

    def __repr__(self) -> str:
        return f"<{self.severity}[{self.code}]: {self.message}>"


class Error(Exception):
    """Every failure of Warplink. `diagnostics` holds the errors, and any warnings beside them."""

    __module__ = "warplink"

    def __init__(self, *diagnostics: Diagnostic) -> None:
        Exception.__init__(self, *diagnostics)
        self.diagnostics = diagnostics

    @property
    def code(self) -> str:
        """The first error's code, which `warplink explain` describes."""
        return next((each.code for each in self.diagnostics if each.severity == "error"), "")

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))

    def __reduce__(self) -> tuple[type["Error"], tuple[Diagnostic, ...]]:
        return Error, self.diagnostics


class Warning(UserWarning):
    """The category of Warplink's warnings."""

    __module__ = "warplink"


def read(record: Record) -> Diagnostic:
    def place(fields: Record) -> Place:
        at = fields["source"] or {}
        return Place(
            fields["file"], fields["member"], at.get("file"), at.get("line"), fields["label"]
        )

    return Diagnostic(
        record["severity"],
        record["code"],
        record["message"],
        tuple(map(place, record["places"])),
        tuple(record["notes"]),
        tuple(record["help"]),
        record["rendered"],
    )


def error(code: str, message: str, *, note: str = "", help: str = "") -> Error:
    """A failure that is found on this side of the executable."""
    notes, helps = tuple(note.strip().splitlines()), tuple(help.splitlines())
    lines = [f"error[{code}]: {message}", *notes, *(f"help: {line}" for line in helps)]
    return Error(Diagnostic("error", code, message, (), notes, helps, "\n   = ".join(lines)))


def warn(diagnostics: Iterable[Diagnostic], stacklevel: int = 2) -> None:
    for diagnostic in diagnostics:
        warnings.warn(str(diagnostic), Warning, stacklevel=stacklevel + 1)
