"""`warplink.size`"""

import html
from dataclasses import dataclass, field
from pathlib import Path

from ._arguments import Input, Inputs, PathLike, files, options, scratch_folder, write
from ._diagnostics import warn
from ._process import Output, run
from ._table import Table, as_html, row

# How many rows of each table a `Sizes` shows of itself.
ROWS_SHOWN = 12


@dataclass(frozen=True)
class Part:
    """One row of a breakdown. `stored` is its share of the bytes on disk, `size` is decompressed.

    `count` is that of a template's instances, and otherwise that of the images.
    """

    stored: int
    device: int = field(repr=False)
    size: int
    count: int
    name: str


@dataclass(frozen=True)
class Growth:
    """A row whose stored size has changed. `by` names its breakdown, such as "arch"."""

    change: int
    old: int
    new: int
    by: str
    name: str


@dataclass(frozen=True)
class Saving:
    """Stored bytes that could be left out. Savings may overlap."""

    bytes: int
    is_estimate: bool
    kind: str = field(repr=False)
    what: str
    how: str


@dataclass(frozen=True, repr=False)
class Sizes:
    """Where the bytes go. `host`, `device` and `other` add up to `total`.

    Each table has its largest row first. `page` is the web page with the treemap.
    """

    total: int
    host: int
    device: int
    other: int
    archs: Table[Part]
    files: Table[Part]
    objects: Table[Part]
    templates: Table[Part]
    kernels: Table[Part]
    savings: Table[Saving]
    growth: Table[Growth]
    page: str

    def _headline(self) -> str:
        return (
            f"{self.total:,} bytes: {self.device:,} of device code, {self.host:,} of host code"
            + (f", {self.other:,} of other files" if self.other else "")
        )

    def _tables(self) -> dict[str, Table[object]]:
        names = ["growth", "archs", "files" if len(self.files) > 1 else "objects", "templates"]
        tables = {name: getattr(self, name) for name in [*names, "savings"]}
        return {
            name + (f", the first {ROWS_SHOWN} of {len(rows)}" if rows[ROWS_SHOWN:] else ""): Table(
                rows[:ROWS_SHOWN]
            )
            for name, rows in tables.items()
            if rows
        }

    def __repr__(self) -> str:
        tables = (f"{name}\n{table!r}" for name, table in self._tables().items())
        return "\n\n".join([self._headline(), *tables])

    def _repr_html_(self) -> str:
        # The frame keeps the page's script and styles away from the notebook.
        frame = (
            '<iframe sandbox="allow-scripts" title="Treemap" '
            f'style="width:100%;height:560px;border:0" srcdoc="{html.escape(self.page)}"></iframe>'
        )
        tables = (f"<h4>{name}</h4>{table._repr_html_()}" for name, table in self._tables().items())
        return as_html(f"<p>{self._headline()}</p>{frame}{''.join(tables)}")


def _parts(by: str, *results: Output) -> Table[Part]:
    records = (record for result in results for record in result.all("size-part"))
    return Table(row(Part, record) for record in records if record["by"] == by)


def size(
    *inputs: Inputs,
    kernels: bool = False,
    diff: Input | None = None,
    html: PathLike | None = None,
    max: int | str | None = None,
) -> Sizes:
    """Measures files, wheels, folders or bytes, as `warplink size` does.

    `kernels=True` also fills `kernels`, whose names can take hundreds of megabytes. `diff` is an
    earlier build, and fills `growth`. `html` is a file to save the treemap in. If the total is more
    than `max`, such as "100MB", it raises `Error`.
    """
    with scratch_folder() as scratch:
        command, page = ["size", *files(inputs, scratch)], scratch / "treemap.html"
        results = [run([*command, *options(html=page, max=max)], scratch=scratch).ok()]
        breakdowns: list[list[str]] = [[], ["--by=kernel"]] if kernels else [[]]
        results += [run([*command, *by], scratch=scratch).ok() for by in breakdowns[1:]]
        if diff is not None:
            command += options(diff=files([diff], scratch, stem="old"))
            results += [run([*command, *by], scratch=scratch).ok() for by in breakdowns]
        content = page.read_bytes()
    warn(results[0].diagnostics)
    if html is not None:
        write(Path(html), content)
    (sums,) = results[0].all("size")
    changes = (record for result in results for record in result.all("size-growth"))
    growth = (row(Growth, each, change=each["new"] - each["old"]) for each in changes)
    return row(
        Sizes,
        sums,
        **{
            f"{by}s": _parts(by, *results)
            for by in ("arch", "file", "object", "template", "kernel")
        },
        savings=Table(row(Saving, each) for each in sums["savings"]),
        growth=Table(sorted(growth, key=lambda each: -abs(each.change))),
        page=content.decode(),
    )
