"""`warplink.check`"""

import html
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from ._arguments import Inputs, PathLike, Words, files, options, scratch_folder
from ._diagnostics import Diagnostic, Error
from ._process import run
from ._table import Table, as_html, row

# These say that the question could not be asked. Every other code is an answer.
FAILURES = {"bad-baseline", "damaged-input", "io", "unsupported-input", "usage"}


@dataclass(frozen=True)
class Support:
    """How many kernels have each verdict on one GPU. `oldest_driver` is a CUDA version."""

    gpu: str
    works: str
    loads: int
    needs_jit: int
    fails: int
    unknown: int
    oldest_driver: str | None


@dataclass(frozen=True)
class Verdict:
    """What becomes of one kernel on one GPU: "loads", "needs-jit", "fails" or "unknown"."""

    name: str
    symbol: str = field(repr=False)
    gpu: str
    verdict: str
    error: str | None
    reason: str | None
    file: str
    member: str | None


@dataclass(frozen=True)
class Unchecked:
    """Libraries or symbols that the inputs need and that were not given, and how to give them."""

    names: tuple[str, ...]
    needed_by: tuple[str, ...] = field(repr=False)
    optional: bool
    help: str


@dataclass(frozen=True, repr=False)
class Report:
    """What `check` found. It is true when it is `ok`."""

    gpus: Table[Support]
    kernels: Table[Verdict]
    diagnostics: tuple[Diagnostic, ...]
    unchecked: tuple[Unchecked, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(each.severity != "error" for each in self.diagnostics)

    def __bool__(self) -> bool:
        return self.ok

    def raise_for_errors(self) -> None:
        if not self.ok:
            raise Error(*self.diagnostics)

    def _findings(self) -> str:
        findings = "\n\n".join(map(str, self.diagnostics)) or "no findings"
        absent = (f"not checked: {', '.join(one.names)}\n  {one.help}" for one in self.unchecked)
        return "\n\n".join([findings, *absent])

    def __repr__(self) -> str:
        tables = [repr(table) for table in (self.gpus, self.kernels) if table]
        return "\n\n".join([*tables, self._findings()])

    def _repr_html_(self) -> str:
        tables = "".join(table._repr_html_() for table in (self.gpus, self.kernels) if table)
        return tables + as_html(f"<pre>{html.escape(self._findings())}</pre>")


def check(
    *inputs: Inputs,
    gpu: Words | None = None,
    driver: str | None = None,
    load: Literal["global", "local"] | None = None,
    library_path: PathLike | Iterable[PathLike] | None = None,
    kernels: bool = False,
    baseline: PathLike | None = None,
    deny_warnings: bool = False,
) -> Report:
    """Predicts whether files load on a GPU, with a driver and together, as `warplink check` does.

    Findings are in the report. Only an input that cannot be read, or a wrong argument, raises.
    """
    flags = options(
        gpu=gpu,
        driver=driver,
        load=load,
        library_path=library_path,
        kernels=kernels,
        baseline=baseline,
        deny="warnings" if deny_warnings else None,
    )
    with scratch_folder() as scratch:
        result = run(["check", *files(inputs, scratch), *flags], scratch=scratch)
    if not result.all("check") or any(each.code in FAILURES for each in result.diagnostics):
        result.ok()
    gpus = (
        row(Support, record, oldest_driver=(record["oldest_driver"] or {}).get("cuda"))
        for record in result.all("support")
    )
    verdicts = (
        row(Verdict, {**kernel, **each}, error=(each["error"] or {}).get("name"))
        for kernel in result.all("kernel")
        for each in kernel["verdicts"]
    )
    unchecked = (
        row(Unchecked, record, names=tuple(record["names"]), needed_by=tuple(record["needed_by"]))
        for record in result.all("unchecked")
    )
    return Report(Table(gpus), Table(verdicts), result.diagnostics, tuple(unchecked))
